//go:build bench

package bench

import (
	"fmt"
	"os"
	"testing"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestMain(m *testing.M) {
	// The race detector would multiply both time and memory.
	if err := os.Setenv("BIVY_E2E_RACE", "0"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	harness.Main(m, func() { printRows(os.Stdout) })
}
