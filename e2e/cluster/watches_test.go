//go:build cluster && linux

package cluster

import (
	"fmt"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
)

var watchProject = map[string]string{
	"jobs.bivy.hcl": `
environment "jobs" {
  language  = "python"
  pool_size = 0
}
function "jobs" {
  environment = "jobs"
  code        = "jobs.py"
}
watch "jobs" {
  topic    = "Job"
  function = "jobs"
}`,
	"jobs.py": "def main():\n    return ''\n",
}

func TestWatchesGetEventsFromNamespacesMadeLater(t *testing.T) {
	await := func(n tenancy, what string, met func(api.TriggerStatus) bool) {
		watches := n.client(t, 0, n.shop, n.NomadToken).Watches()
		harness.Eventually(t, what, func() error {
			watch, err := watches.Get(t.Context(), "jobs")
			if err == nil && !met(watch.Status) {
				err = fmt.Errorf("it is %s, after %v", watch.Status.State, watch.Status.LastError)
			}
			return err
		})
	}
	// The second namespace is made while the first one's watch has Nomad's stream open.
	var tenants []tenancy
	for range 2 {
		n := newTenancy(t)
		n.bivy.MustRun(t, "apply", "-namespace", n.shop, harness.Project(t, watchProject))
		await(n, "the watch is active", func(s api.TriggerStatus) bool { return s.State == api.TriggerActive })
		tenants = append(tenants, n)
	}
	for _, n := range tenants {
		options := &nomad.WriteOptions{Namespace: n.shop}
		_, _, err := n.Nomad.Jobs().Register(installIdleJob("watched"), options)
		require.NoError(t, err)
		await(n, "the watch delivers", func(s api.TriggerStatus) bool { return s.LastDelivery != nil })
		_, _, err = n.Nomad.Jobs().Deregister("watched", true, options)
		assert.NoError(t, err)
	}
}
