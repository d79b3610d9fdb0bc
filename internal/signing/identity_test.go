package signing

import (
	"bytes"
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func shakeHands(t *testing.T, server *Identity, config *tls.Config) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if conn, err := listener.Accept(); err == nil {
			_ = tls.Server(conn, server.ServerConfig()).Handshake() // the client's verdict is the one under test
			_ = conn.Close()
		}
	}()
	socket, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	err = tls.Client(socket, config).Handshake()
	require.NoError(t, socket.Close())
	<-done
	return err
}

func TestOnlyTheEndorsedKeyIsTrusted(t *testing.T) {
	cluster, err := NewSigner(bytes.Repeat([]byte{1}, SeedSize))
	require.NoError(t, err)
	otherCluster, err := NewSigner(bytes.Repeat([]byte{2}, SeedSize))
	require.NoError(t, err)
	worker, err := NewIdentity()
	require.NoError(t, err)
	other, err := NewIdentity()
	require.NoError(t, err)
	client := cluster.Verifier().ClientConfig("allocation")

	require.NoError(t, shakeHands(t, worker, PinnedConfig(worker.Fingerprint())))
	require.ErrorContains(t, shakeHands(t, other, PinnedConfig(worker.Fingerprint())), "not the one")
	for name, endorsement := range map[string]string{
		"none":               "",
		"another key":        cluster.Endorse("allocation", other.Fingerprint()),
		"another allocation": cluster.Endorse("neighbour", worker.Fingerprint()),
		"another cluster":    otherCluster.Endorse("allocation", worker.Fingerprint()),
		"another scope":      cluster.Token(Claims{Scope: "rpc", Subject: "allocation " + worker.Fingerprint()}),
	} {
		require.NoError(t, worker.Present(endorsement))
		require.ErrorIs(t, shakeHands(t, worker, client), ErrNotEndorsed, name)
	}
	require.NoError(t, worker.Present(cluster.Endorse("allocation", worker.Fingerprint())))
	require.NoError(t, shakeHands(t, worker, client))
	require.ErrorIs(t, shakeHands(t, worker, cluster.Verifier().ClientConfig(ServerName)), ErrNotEndorsed)
}
