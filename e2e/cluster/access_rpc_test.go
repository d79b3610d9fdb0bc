//go:build cluster && linux

package cluster

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

// rpcStatus skips verification, as the RPC listener's certificate is from no CA.
func rpcStatus(t *testing.T, url, token string) int {
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	request, err := http.NewRequest(http.MethodGet, url, nil)
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := client.Do(request)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	return reply.StatusCode
}

func TestMetricsNeedATokenOnTheRPCListenerToo(t *testing.T) {
	n := newTenancy(t)
	url := n.bivy.firstURL(t, "bivy-server") + "/metrics"
	assert.Equal(t, http.StatusForbidden, rpcStatus(t, url, ""))
	assert.Equal(t, http.StatusForbidden, rpcStatus(t, url, n.token(t, n.shop, `policy = "write"`, "")))
	assert.Equal(t, http.StatusOK, rpcStatus(t, url, n.token(t, "*", `capabilities = ["list-jobs"]`, "")))
}

func TestReadingABuildsJobGivesNoPowerOverTheBuild(t *testing.T) {
	n := newTenancy(t)
	owner, source := n.client(t, 0, n.shop, n.NomadToken), api.LiteralArchive([]byte("x"))
	require.NoError(t, owner.Apply(t.Context(), api.Change{Action: api.ActionCreate, Object: &api.Package{
		Metadata: api.Metadata{Name: "slow"}, Spec: api.PackageSpec{Environment: "python", Source: &source, BuildCommand: "sleep 600"},
	}}))
	reader := n.NomadAs(t, n.token(t, n.shop, `policy = "read"`, ""))
	var ticket map[string]string
	harness.Eventually(t, "a read-only token sees the dispatch's payload", func() error {
		jobs, _, err := reader.Jobs().List(&nomad.QueryOptions{Namespace: n.shop, Prefix: nomadjob.BuildJobID("python") + "/"})
		if len(jobs) == 0 {
			return errors.Join(errors.New("there is no dispatch"), err)
		}
		job, _, err := reader.Jobs().Info(jobs[0].ID, &nomad.QueryOptions{Namespace: n.shop})
		if err != nil {
			return err
		}
		return json.Unmarshal(job.Payload, &ticket)
	})
	for field, value := range ticket {
		for _, token := range []string{value, value + ".guess"} {
			var status int
			harness.Eventually(t, "the manager knows its task", func() error {
				if status = rpcStatus(t, ticket["url"]+"/order", token); status == http.StatusServiceUnavailable {
					return errors.New("not yet")
				}
				return nil
			})
			assert.Equal(t, http.StatusForbidden, status, field)
		}
	}
}
