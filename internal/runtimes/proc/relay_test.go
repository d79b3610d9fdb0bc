package proc_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes/proc"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

// relayed returns the far ends of a relay.
func relayed(t *testing.T, linger time.Duration) (r *proc.Relay, caller, server *net.TCPConn) {
	r = &proc.Relay{Linger: linger}
	caller, r.Caller = runtimestest.ConnPair(t)
	server, r.Server = runtimestest.ConnPair(t)
	r.Start()
	return r, caller, server
}

func sendAndEnd(t *testing.T, from, to *net.TCPConn, text string) {
	t.Helper()
	_, err := io.WriteString(from, text)
	require.NoError(t, err)
	require.NoError(t, from.CloseWrite())
	got, err := io.ReadAll(to)
	require.NoError(t, err)
	require.Equal(t, text, string(got))
}

func TestRelayGoesOnAfterAHalfClose(t *testing.T) {
	r, caller, server := relayed(t, 0)
	sendAndEnd(t, caller, server, "asked")
	runtimestest.Await(t, r.Uploaded())
	sendAndEnd(t, server, caller, "answered")
	r.Finish()
}

func TestRelayDiscardsWhatAServerThatHasAnsweredWillNotRead(t *testing.T) {
	r, caller, server := relayed(t, runtimestest.Timeout)
	sendAndEnd(t, server, caller, "too large")
	require.NoError(t, server.Close())
	_, err := caller.Write(make([]byte, 32<<20))
	require.NoError(t, err)
	require.NoError(t, caller.Close())
	r.Finish()
}

func TestRelayGivesUpOnPeersThatStayOpen(t *testing.T) {
	r, caller, _ := relayed(t, time.Millisecond)
	r.Finish()
	_, err := caller.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
