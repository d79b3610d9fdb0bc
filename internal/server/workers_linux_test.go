//go:build race

package server

import (
	"context"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

// The race detector links the C library into this test, as go install does into bivy.
func TestADynamicBinaryIsNotGivenToIsolatedTasks(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	run := func(change func(*Config)) error {
		c := DefaultConfig()
		c.DataDir, c.Roles = t.TempDir(), []string{roleScheduler}
		c.RPC.Address = "127.0.0.1:0"
		change(c)
		return Run(ended, c, Options{Logger: hclog.NewNullLogger()})
	}
	require.ErrorContains(t, run(func(*Config) {}), "CGO_ENABLED=0")
	require.ErrorContains(t, run(func(c *Config) { c.Workers.Driver, c.Downloads.Address = "raw_exec", "127.0.0.1:0" }), "CGO_ENABLED=0")
	require.NoError(t, (&Config{Roles: allRoles(), Workers: &WorkersConfig{Driver: "raw_exec"}, Downloads: &DownloadsConfig{}}).checkOwnBinary(), "bivy dev")
	require.NoError(t, (&Config{Roles: allRoles(), Workers: &WorkersConfig{Driver: "docker", Path: "/bin/bivy"}}).checkOwnBinary())
}
