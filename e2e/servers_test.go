package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// through is the cluster as seen through another server's router.
func through(s *harness.Server) *harness.Cluster { return &harness.Cluster{RouterAddr: s.RouterAddr} }

func TestWarmCallsNeedNoSchedulerAndTheNextOneAdopts(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, "-config", harness.ConfigFile(t, `roles = ["api", "router"]`))
	first := c.StartServer(t, "scheduler")
	c.MustRun(t, "apply", harness.Project(t, files{"fn.py": mortal, "a.bivy.hcl": spec("kept", "python", "fn.py", "")}))
	pid := c.Get(t, "/kept").Body
	awaitInstances(t, c, "kept", 1)

	first.Stop(t)
	requireAnswer(t, through(c.StartServer(t, "router")), "/kept", pid)

	c.StartServer(t, "scheduler")
	harness.Eventually(t, "the instance is adopted", func() error {
		result := c.Run(t, "status", "kept")
		return holds(strings.Contains(result.Stdout, " ready "), "%+v", result)
	})
	require.Equal(t, pid, c.Get(t, "/kept").Body)
}
