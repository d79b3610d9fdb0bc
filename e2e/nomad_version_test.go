package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// `make test-old-nomad` sets BIVY_E2E_NOMAD, so that it cannot pass on another Nomad.
func TestNomadIsTheVersionAskedFor(t *testing.T) {
	client := harness.Shared(t).Nomad(t)
	self, err := client.Agent().Self()
	require.NoError(t, err)
	version := self.Member.Tags["build"]
	t.Log("Nomad", version)
	nodes, _, err := client.Nodes().List(nil)
	require.NoError(t, err)
	require.Len(t, nodes, 1)
	require.Equal(t, version, nodes[0].Version)
	if want := os.Getenv("BIVY_E2E_NOMAD"); want != "" {
		require.Equal(t, want, version)
	}
}
