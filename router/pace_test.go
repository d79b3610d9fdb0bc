package router

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func TestPaceCutsOnlyBodiesUnderTheRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newPace(0)
		gap := time.Duration(rapid.Int64Range(int64(10*time.Millisecond), int64(firstPause-1)).Draw(t, "gap"))
		enough := int(gap*minRate/time.Second) + 1
		steady, n := rapid.Bool().Draw(t, "steady"), (enough-1)/2
		if steady {
			n = rapid.IntRange(enough, bufferSize).Draw(t, "bytes")
		}
		var lasted time.Duration
		for ; lasted < time.Minute && gap < p.allowance; lasted += gap {
			p.took(n, gap)
			require.LessOrEqual(t, p.allowance, maxPause)
		}
		require.Equal(t, steady, lasted > 2*firstPause)
	})
}

// trickle sends a piece every 200 ms, until the connection fails.
func trickle(conn net.Conn, piece string) {
	for err := error(nil); err == nil; time.Sleep(200 * time.Millisecond) {
		_, err = io.WriteString(conn, piece)
	}
}

func TestSlowBodies(t *testing.T) {
	const post = "POST /f/1 HTTP/1.1\r\nHost: h\r\n"
	run := func(name string, test func(*testing.T, *testRouter)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := serving(t, func(s *api.FunctionSpec) { s.Scaling.Concurrency = 1 }, echo)
			test(t, r)
			r.locked(func() { require.Empty(t, r.stuck) })
		})
	}
	t.Parallel()
	run("a trickle is cut", func(t *testing.T, r *testRouter) {
		conn, in := r.raw(post + "Content-Length: 40000\r\n\r\n")
		go trickle(conn, "x")
		require.Equal(t, "body_timeout", readReply(t, in).Header.Get(api.ErrorHeader))
	})
	run("a chunked trickle lasts until a call waits", func(t *testing.T, r *testRouter) {
		conn, in := r.raw(post + chunked + "\r\n")
		go trickle(conn, "1\r\nx\r\n")
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(firstPause+2*time.Second)))
		_, err := in.Peek(1)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Equal(t, http.StatusOK, r.get("/f/1").status)
		require.NoError(t, conn.SetReadDeadline(time.Time{}))
		require.Equal(t, http.StatusRequestTimeout, readReply(t, in).StatusCode)
	})
	run("a steady body in one large chunk arrives", func(t *testing.T, r *testRouter) {
		const pieces, size = 35, 400
		conn, in := r.raw(post + chunked + fmt.Sprintf("\r\n%x\r\n", pieces*size))
		for range pieces {
			time.Sleep(200 * time.Millisecond)
			_, err := io.WriteString(conn, strings.Repeat("x", size))
			require.NoError(t, err)
		}
		_, err := io.WriteString(conn, "\r\n0\r\n\r\n")
		require.NoError(t, err)
		body, err := io.ReadAll(readReply(t, in).Body)
		require.NoError(t, err)
		require.Len(t, body, pieces*size)
	})
}

func TestASilentTwoWayStreamLastsUntilACallWaits(t *testing.T) {
	t.Parallel()
	r, _ := serving(t, func(s *api.FunctionSpec) { s.Scaling.Concurrency = 1 }, func(w http.ResponseWriter, req *http.Request) {
		control := http.NewResponseController(w)
		_, _ = control.EnableFullDuplex(), control.Flush()
		_, _ = io.Copy(io.Discard, req.Body)
	})
	conn, in := r.raw("POST /f/1 HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n")
	reply := readReply(t, in)
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(firstPause+2*time.Second)))
	_, err := in.Peek(1)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Equal(t, http.StatusOK, r.get("/f/1").status)
	require.NoError(t, conn.SetReadDeadline(time.Time{}))
	_, err = io.ReadAll(reply.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestATunnelThatTheFunctionDoesNotReadEnds(t *testing.T) {
	t.Parallel()
	r, _ := serving(t, func(s *api.FunctionSpec) { s.Timeout = api.Duration(3 * time.Second) }, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	})
	conn, in := r.raw("GET /f/1 HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	require.Equal(t, http.StatusSwitchingProtocols, readReply(t, in).StatusCode)
	require.NoError(t, conn.SetWriteDeadline(time.Now().Add(testTimeout)))
	var err error
	for piece := make([]byte, 1<<20); err == nil; {
		_, err = conn.Write(piece)
	}
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}
