package apiserver

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestOnlyAllowedServersAreFetchedEvenThroughARedirect(t *testing.T) {
	var reached atomic.Int32
	hidden := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer hidden.Close()
	allowed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/redirect" {
			http.Redirect(w, r, hidden.URL, http.StatusFound)
		}
	}))
	defer allowed.Close()
	policy, err := ParseFetchPolicy([]string{"public", allowed.Listener.Addr().String()})
	require.NoError(t, err)

	content, err := policy.open(t.Context(), allowed.URL)
	require.NoError(t, err)
	require.NoError(t, content.Close())
	for _, address := range []string{hidden.URL, allowed.URL + "/redirect"} {
		_, err := policy.open(t.Context(), address)
		require.True(t, api.HasCode(err, api.ErrorNotAuthorized), "%s: %v", address, err)
	}
	require.Zero(t, reached.Load())
}

// This only classifies addresses. It connects to none.
func TestPublicLeavesOutEverySpecialRange(t *testing.T) {
	policy, err := ParseFetchPolicy([]string{"public", "10.1.0.0/16"})
	require.NoError(t, err)
	for address, allowed := range map[string]bool{
		"203.0.113.9": true, "10.1.2.3": true, "10.2.0.1": false, "127.0.0.1": false, "0.0.0.0": false, "169.254.1.1": false,
		"100.100.1.1": false, "::1": false, "::ffff:192.168.0.1": false, "fd00::1": false, "fe80::1%lo": false, "64:ff9b::a00:1": false,
	} {
		require.Equal(t, allowed, policy.allowsAddress(netip.AddrPortFrom(netip.MustParseAddr(address), 80)), address)
	}
}
