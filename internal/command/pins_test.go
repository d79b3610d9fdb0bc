package command

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

// During an upgrade the CLI may reach a server whose report only names the triggers.
func TestARollbackWarnsOfPinsWithoutTriggerDetails(t *testing.T) {
	route := &api.Route{Metadata: api.Metadata{Namespace: api.DefaultNamespace, Name: "pinned"}}
	route.Spec.Function = api.FunctionReference{Name: "hello", Version: 2}
	mux := http.NewServeMux()
	mux.HandleFunc("/v1/functions/hello/status", func(w http.ResponseWriter, _ *http.Request) {
		jsonhttp.Write(w, http.StatusOK, api.FunctionReport{Triggers: []api.Key{api.KeyOf(route)}})
	})
	mux.HandleFunc("/v1/routes/pinned", func(w http.ResponseWriter, _ *http.Request) { jsonhttp.Write(w, http.StatusOK, route) })
	server := httptest.NewServer(mux)
	defer server.Close()
	client, err := api.NewClient(api.Config{Address: server.URL})
	require.NoError(t, err)

	var out strings.Builder
	x := &execution{Console: console.New(nil, &out, &out), client: client}
	rolledBack := &api.Function{Metadata: api.Metadata{Name: "hello"}, Status: api.FunctionStatus{Live: 1, Previous: 2}}
	require.NoError(t, x.reportPins(t.Context(), rolledBack))
	require.Contains(t, out.String(), "bivy route update -function hello@1 pinned")
}
