package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/go-hclog"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

// Package access tests these replies against a real Nomad.
func TestAnExposedAPIStartsOnlyIfItCanBeClosed(t *testing.T) {
	start := func(config APIConfig, status int, reply string) error {
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, reply, status) }))
		defer agent.Close()
		client, err := nomad.NewClient(&nomad.Config{Address: agent.URL})
		require.NoError(t, err)
		s := &server{config: DefaultConfig(), nomad: client, log: hclog.NewNullLogger()}
		s.config.API = &config
		return s.openGuard(t.Context())
	}
	const off, everywhere = "ACL support disabled", "0.0.0.0:4680" // nothing listens
	require.ErrorContains(t, start(APIConfig{Address: everywhere}, http.StatusBadRequest, off), "allow_unauthenticated")
	require.NoError(t, start(APIConfig{Address: everywhere, AllowUnauthenticated: true}, http.StatusBadRequest, off))
	require.NoError(t, start(APIConfig{Address: "127.0.0.1:4680"}, http.StatusBadRequest, off))
	require.NoError(t, start(APIConfig{Address: everywhere}, http.StatusForbidden, "Permission denied"))
	require.NoError(t, start(APIConfig{Address: everywhere}, http.StatusInternalServerError, "No cluster leader"))
}
