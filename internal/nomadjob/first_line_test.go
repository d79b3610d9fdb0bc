package nomadjob

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

func TestOnlyAMissingCapabilityIsBlamedOnThePolicy(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		denied bool
	}{
		{http.StatusForbidden, "Permission denied", true},
		{http.StatusInternalServerError, "rpc error: Permission denied", true},
		{http.StatusOK, "Permission denied", true},
		{http.StatusForbidden, "ACL token expired", false},
		{http.StatusInternalServerError, "No path to node", false},
	} {
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		t.Cleanup(agent.Close)
		client, err := nomad.NewClient(&nomad.Config{Address: agent.URL})
		require.NoError(t, err)
		_, err = Client{client}.FirstLine(t.Context(), Ref{"default", "job"}, "allocation", "task")
		require.ErrorContains(t, err, c.body)
		require.Equal(t, c.denied, errors.Is(err, ErrFirstLineDenied), c)
	}
}
