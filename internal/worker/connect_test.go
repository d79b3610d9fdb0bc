package worker

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/rpc"
	"github.com/bivyfn/bivy/internal/signing"
)

func TestADownloadUsesAConnectionThatWasMadeAhead(t *testing.T) {
	f, load := startWorker(t, "binary", 1, 0), loadOf(t, "a", "fn.sh", hello)
	identity, err := signing.NewIdentity()
	require.NoError(t, err)
	require.NoError(t, identity.Present(f.Signer.Endorse(signing.ServerName, identity.Fingerprint())))
	rpc.TrustServers(f.Signer.Verifier())

	content, callers := load.Archive.Literal, make(chan string, 8)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		callers <- r.RemoteAddr
		_, _ = w.Write(content)
	}))
	// Only the first handshake ever ends.
	config, over := identity.ServerConfig(), make(chan struct{})
	var handshakes atomic.Int32
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if handshakes.Add(1) > 1 {
			<-over
		}
		return config, nil
	}
	server.Listener = tls.NewListener(server.Listener, config)
	server.Start()
	defer server.Close()
	defer close(over)

	f.Server = "https://" + server.Listener.Addr().String()
	for range 3 {
		_, err = f.State(t.Context(), 0, 0)
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return len(callers) > 0 }, waitLimit, tick, "the worker connects before any load")
	load.Archive = api.Archive{Type: api.ArchiveURL, URL: f.Server + "/archive", Checksum: load.Archive.Checksum}
	f.mustLoad(load)
	require.Equal(t, <-callers, <-callers)
}
