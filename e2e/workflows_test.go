package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestWorkflowProxy(t *testing.T) {
	c := harness.Shared(t)
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body fails the comparison
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Content-Security-Policy", "default-src *")
		w.Header().Set("Set-Cookie", "a=b")
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprintf(w, "%s %s %s [%s%s]", r.Method, r.RequestURI, body, r.Header.Get("X-Nomad-Token"), r.Header.Get("Authorization"))
	}))
	defer engine.Close()
	put := func(apiAddr, path string, header http.Header) harness.Response {
		got, err := (&harness.Cluster{RouterAddr: apiAddr}).Send(http.MethodPut, "/proxy/workflows-apiserver"+path, "flow", header)
		require.NoError(t, err)
		return got
	}
	refused := func(got harness.Response, status int, cause string) {
		t.Helper()
		require.Equal(t, status, got.Status, got.Body)
		require.Contains(t, got.Body, cause)
	}
	refused(put(c.APIAddr, "/", nil), http.StatusServiceUnavailable, "set workflows.url")

	catalog := c.Consul(t).Catalog()
	_, err := catalog.Register(&consul.CatalogRegistration{
		Node: "workflow-engine", Address: "127.0.0.1",
		Service: &consul.AgentService{Service: "workflows-apiserver", Port: engine.Listener.Addr().(*net.TCPAddr).Port},
	}, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := catalog.Deregister(&consul.CatalogDeregistration{Node: "workflow-engine"}, nil)
		require.NoError(t, err)
	})
	got := put(c.APIAddr, "/a%2Fb/?x=1;y=%20", http.Header{"X-Nomad-Token": {"secret"}, "Authorization": {"Bearer secret"}})
	require.Equal(t, http.StatusAccepted, got.Status, got.Body)
	require.Equal(t, "PUT /a%2Fb/?x=1;y=%20 flow []", got.Body)
	require.True(t, strings.HasPrefix(got.Header.Get("Content-Security-Policy"), "sandbox;"), got.Header)
	require.Equal(t, []string{"nosniff"}, got.Header.Values("X-Content-Type-Options"))
	require.Empty(t, got.Header.Get("Set-Cookie"))
	refused(put(c.APIAddr, "/", http.Header{"Sec-Fetch-Dest": {"document"}}), http.StatusForbidden, "browser")
	refused(put(c.APIAddr, "/", http.Header{"Sec-Fetch-Site": {"cross-site"}}), http.StatusForbidden, "other sites")

	configured := c.StartServer(t, "api", "-config", harness.ConfigFile(t, fmt.Sprintf("workflows { url = %q }", engine.URL+"/base")))
	require.Equal(t, "PUT /base/runs flow []", put(configured.APIAddr, "/runs", nil).Body)
	refused(put(configured.APIAddr, "/%2e%2e/other", nil), http.StatusBadRequest, "segment")

	engine.Close()
	refused(put(configured.APIAddr, "/runs", nil), http.StatusServiceUnavailable, "did not answer")
}
