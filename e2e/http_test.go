package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
)

const mirror = `from flask import request
import os
def main():
    return {"method": request.method, "url": request.full_path, "body": request.get_data(as_text=True),
            "headers": {k.lower(): v for k, v in request.headers}, "env": dict(os.environ)}
`

type seen struct {
	Method, URL, Body string
	Headers, Env      map[string]string
}

func mirrored(t *testing.T, c *harness.Cluster, method, path, body string, header http.Header) (s seen) {
	t.Helper()
	got, err := c.Send(method, path, body, header)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, got.Status, got.Body)
	require.NotEmpty(t, got.Header.Get("X-Request-Id"))
	require.NoError(t, json.Unmarshal([]byte(got.Body), &s))
	return s
}

func TestTheMostSpecificRouteWinsAndCallersCannotForgeIdentity(t *testing.T) {
	c := harness.Shared(t)
	deploy(t, c, files{"fn.py": mirror, "a.bivy.hcl": `
function "mirror" {
  environment = "python"
  code        = "fn.py"
  env         = { GREETING = "$${NOMAD_ALLOC_ID} {{ x }}" }
}
route "user" {
  path     = "/users/{id}"
  methods  = ["get", "POST"]
  function = "mirror"
}
route "new-user" {
  path     = "/users/new"
  methods  = ["GET"]
  function = "mirror"
}`})
	s := mirrored(t, c, http.MethodPost, "/users/7?q=1", "body", http.Header{"X-Fission-Function-Name": {"forged"}, "X-Fission-Other": {"forged"}})
	require.Equal(t, []string{"POST", "/users/7?q=1", "body"}, []string{s.Method, s.URL, s.Body})
	require.Equal(t, "7", s.Headers["x-fission-params-id"])
	require.Equal(t, "mirror", s.Headers["x-fission-function-name"])
	require.NotContains(t, s.Headers, "x-fission-other")
	require.Equal(t, "${NOMAD_ALLOC_ID} {{ x }}", s.Env["GREETING"])
	for name := range s.Env {
		require.NotRegexp(t, "TOKEN|BIVY_WORKER|CONSUL", name)
	}
	require.NotContains(t, mirrored(t, c, http.MethodGet, "/users/new", "", nil).Headers, "x-fission-params-id")

	got, err := c.Send(http.MethodDelete, "/users/7", "", nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusMethodNotAllowed, got.Status)
	require.Equal(t, http.StatusNotFound, c.Get(t, "/fission-function/mirror").Status)

	invoked := c.MustRun(t, "invoke", "-token", "private-token", "-H", "X-Fission-Timer-Name: forged", "mirror").Stdout
	require.NotContains(t, invoked, "private-token")
	require.NotContains(t, invoked, "forged")
}

func TestAWebPageCannotDriveTheAPI(t *testing.T) {
	c := harness.Shared(t)
	status := func(host string, header http.Header) int {
		req, err := http.NewRequest(http.MethodPost, c.APIAddr+"/v1/batch", strings.NewReader(`{"changes":[]}`))
		require.NoError(t, err)
		req.Host, req.Header = host, header
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	asJSON := []string{"application/json"}
	require.Equal(t, http.StatusNoContent, status("", http.Header{"Content-Type": asJSON, "Origin": {c.APIAddr}}))
	require.Equal(t, http.StatusForbidden, status("rebound.example", http.Header{"Content-Type": asJSON}))
	require.Equal(t, http.StatusForbidden, status("", http.Header{"Content-Type": asJSON, "Origin": {c.RouterAddr}}))
	require.Equal(t, http.StatusForbidden, status("", http.Header{"Content-Type": asJSON, "Sec-Fetch-Site": {"same-site"}}))
	require.Equal(t, http.StatusBadRequest, status("", http.Header{"Content-Type": {"text/plain"}}))
}

func TestNamespacesKeepObjectsApartAndListsArePaged(t *testing.T) {
	c := harness.Shared(t)
	dir := harness.Project(t, files{"fn.sh": shell.code("team"), "a.bivy.hcl": spec("team-a", "binary", "fn.sh", "") + spec("team-b", "binary", "fn.sh", "")})
	requireRefusal(t, c.Run(t, "apply", "-namespace", "team", dir), "nomad namespace apply team")
	_, err := c.Nomad(t).Namespaces().Register(&nomad.Namespace{Name: "team"}, nil)
	require.NoError(t, err)
	c.MustRun(t, "apply", "-namespace", "team", dir)
	defer c.MustRun(t, "destroy", "-namespace", "team", dir)

	requireAnswer(t, c, "/team-a", "team")
	requireRefusal(t, c.Run(t, "invoke", "team-a"), "Resource not found")
	functions := c.API(t).InNamespace("team").Functions()
	page, err := functions.Page(t.Context(), api.ListOptions{Limit: 1})
	require.NoError(t, err)
	require.Len(t, page.Items, 1)
	all, err := functions.List(t.Context(), api.ListOptions{Limit: 1})
	require.NoError(t, err)
	require.Len(t, all, 2)
	require.Equal(t, "team-b", all[1].Metadata.Name)
}
