//go:build cluster && linux

package cluster

import (
	"testing"

	"github.com/bivyfn/bivy/e2e/cluster/internal/site"
)

func TestMain(m *testing.M) { site.Main(m) }
