package stall

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// flood is more than a connection's buffers hold.
var flood = make([]byte, 32<<20)

func connect(t *testing.T, limit time.Duration) (l net.Listener, server, client net.Conn) {
	t.Parallel()
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l = &listener{Listener: plain, limit: limit}
	client, err = net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	server, err = l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _, _ = l.Close(), server.Close(), client.Close() })
	return l, server, client
}

func TestAPeerThatStopsReadingFailsTheWrite(t *testing.T) {
	_, server, _ := connect(t, tick)
	require.NoError(t, server.SetDeadline(time.Time{}), "as net/http does between requests")
	_, err := server.Write(flood)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestADeadlineTakesThePlaceOfTheLimit(t *testing.T) {
	_, server, _ := connect(t, time.Millisecond)
	deadline := time.Now().Add(4 * tick)
	require.NoError(t, server.SetWriteDeadline(deadline))
	_, err := server.Write(flood)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.False(t, time.Now().Before(deadline))
}

func TestClosingTheListenerOverrulesADeadline(t *testing.T) {
	l, server, _ := connect(t, time.Hour)
	require.NoError(t, server.SetWriteDeadline(time.Now().Add(time.Hour)))
	require.NoError(t, l.Close())
	_, err := server.Write(flood)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestASlowReaderGetsEverything(t *testing.T) {
	_, server, client := connect(t, 3*tick)
	go func() {
		_, _ = server.Write(flood)
		_ = server.Close()
	}()
	for range 16 {
		time.Sleep(tick / 3) // together longer than the limit
		_, err := io.CopyN(io.Discard, client, int64(len(flood)/16))
		require.NoError(t, err)
	}
}

func TestAnUnreadStreamFailsButAQuietOneLasts(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	written := make(chan error, 1)
	server := httptest.NewUnstartedServer(streams(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		time.Sleep(2 * limit)
		_, err := w.Write([]byte("a"))
		written <- err
		_, err = w.Write(flood)
		written <- err
	}), limit))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	resp, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	require.NoError(t, <-written)
	require.Error(t, <-written)
	_, err = io.ReadFull(resp.Body, make([]byte, 1))
	require.NoError(t, err)
}
