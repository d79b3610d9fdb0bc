package listener

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/signing"
	"github.com/bivyfn/bivy/internal/stall"
)

func TestOnePortTakesTLSAndPlainHTTPPastASilentConnection(t *testing.T) {
	identity, err := signing.NewIdentity()
	require.NoError(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS != nil) }))
	require.NoError(t, server.Listener.Close())
	server.Listener = OptionalTLS(stall.Listener(socket), identity.ServerConfig(), hclog.NewNullLogger())
	server.Start()
	defer server.Close()
	silent, err := net.Dial("tcp", socket.Addr().String())
	require.NoError(t, err)
	defer silent.Close()

	client := http.Client{Transport: &http.Transport{TLSClientConfig: signing.PinnedConfig(identity.Fingerprint())}}
	for scheme, secure := range map[string]string{"http://": "false", "https://": "true"} {
		reply, err := client.Get(scheme + socket.Addr().String())
		require.NoError(t, err)
		body, err := io.ReadAll(reply.Body)
		require.NoError(t, errors.Join(err, reply.Body.Close()))
		require.Equal(t, secure, string(body))
	}
	server.Close()
	_, err = silent.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF, "closing the port closes what is still unsorted")
}
