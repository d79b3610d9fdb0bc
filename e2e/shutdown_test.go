package e2e

import (
	"net/http"
	"slices"
	"syscall"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestAStoppingServerTurnsUnreadyAndGoesOnAnswering(t *testing.T) {
	c := harness.Shared(t)
	server := c.StartServer(t, "api,router", "-config", harness.ConfigFile(t, `
shutdown_delay = "10m"
router { tags = ["shutdown-test"] }`))
	defer server.Kill(t)
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	ask := func(url string) (status int, closed bool) {
		resp, err := client.Get(url)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return resp.StatusCode, resp.Close
	}
	requireStatus := func(url string, want int) {
		t.Helper()
		status, _ := ask(url)
		require.Equal(t, want, status)
	}
	listed := func() bool {
		routers, _, err := c.Consul(t).Catalog().Service("bivy-router", "", nil)
		require.NoError(t, err)
		return slices.ContainsFunc(routers, func(r *consul.CatalogService) bool { return slices.Contains(r.ServiceTags, "shutdown-test") })
	}
	requireStatus(server.APIAddr+"/readyz", http.StatusOK)
	require.True(t, listed())
	_, closed := ask(server.RouterAddr + "/shutdown-test")
	require.False(t, closed)

	require.NoError(t, syscall.Kill(server.PID(), syscall.SIGTERM))
	harness.Eventually(t, "the router leaves the catalog, and keeps no connection", func() error {
		_, closed := ask(server.RouterAddr + "/shutdown-test")
		return holds(closed && !listed(), "it has not")
	})
	requireStatus(server.APIAddr+"/readyz", http.StatusServiceUnavailable)
	requireStatus(server.APIAddr+"/healthz", http.StatusOK)
	requireStatus(server.RouterAddr+"/shutdown-test", http.StatusNotFound)
}
