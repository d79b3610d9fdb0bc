package front

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testTimeout = 90 * time.Second

type testServer struct {
	t       *testing.T
	address string
	stop    context.CancelFunc
	ended   chan struct{}
}

func start(t *testing.T, idle time.Duration, handler http.HandlerFunc) *testServer {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	r := &testServer{t, l.Addr().String(), stop, make(chan struct{})}
	config := &http.Server{Handler: handler, ReadHeaderTimeout: testTimeout, IdleTimeout: idle, ErrorLog: log.New(io.Discard, "", 0)}
	go func() {
		defer close(r.ended)
		assert.NoError(t, Serve(ctx, config, l))
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

type caller struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (r *testServer) dial() *caller {
	conn, err := net.Dial("tcp", r.address)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	return &caller{conn, r.t, bufio.NewReader(conn)}
}

func (c *caller) send(text string) *caller {
	_, err := io.WriteString(c, text)
	require.NoError(c.t, err)
	return c
}

func (c *caller) head(method string) *http.Response {
	resp, err := http.ReadResponse(c.in, &http.Request{Method: method})
	require.NoError(c.t, err)
	return resp
}

func (c *caller) body() string {
	body, err := io.ReadAll(c.head("GET").Body)
	require.NoError(c.t, err)
	return string(body)
}

func (c *caller) requireClosed() {
	_, err := c.in.ReadByte()
	require.ErrorIs(c.t, err, io.EOF)
}

// onBoth runs test with the end of a head that is plain, and one that is not.
func onBoth(t *testing.T, test func(t *testing.T, end string)) {
	t.Run("plain", func(t *testing.T) { test(t, "\r\n") })
	t.Run("net_http", func(t *testing.T) { test(t, "Pragma: other\r\n\r\n") })
}

func describe(w http.ResponseWriter, req *http.Request) {
	_, plain := w.(*response)
	body, _ := io.ReadAll(req.Body)
	_, _ = fmt.Fprintf(w, "%t %s %s", plain, req.Method, body)
}

func TestConnectionPassesToNetHTTPWithItsBytes(t *testing.T) {
	r := start(t, testTimeout, describe)
	c := r.dial()
	require.Equal(t, "true POST a", c.send(post+"Content-Length: 1\r\n\r\na").body())
	require.Equal(t, "true GET ", c.send(get+"\r\n").body())
	require.Equal(t, "false POST b", c.send(post+"Transfer-Encoding: chunked\r\n\r\n1\r\nb\r\n0\r\n\r\n"+get+"\r\n").body())
	require.Equal(t, "false GET ", c.body())

	large := strings.Repeat("x", maxPlain)
	require.Equal(t, "false POST "+large, r.dial().send(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", post, len(large), large)).body())
	require.Equal(t, http.StatusBadRequest, r.dial().send(post+"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab").head("POST").StatusCode)
}

func TestRequestSentDuringAWatchedCallIsWhole(t *testing.T) {
	entered := make(chan struct{})
	c := start(t, testTimeout, func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			close(entered)
			watcher := &w.(*response).conn.watcher
			var reading chan struct{}
			assert.Eventually(t, func() bool {
				watcher.mu.Lock()
				defer watcher.mu.Unlock()
				reading = watcher.reading
				return reading != nil
			}, testTimeout, time.Millisecond)
			<-reading
			assert.NoError(t, req.Context().Err())
		}
		describe(w, req)
	}).dial().send(get + "\r\n")
	<-entered
	require.Equal(t, "true GET ", c.send(post+"Content-Length: 1\r\n\r\na").body())
	require.Equal(t, "true POST a", c.body())
}

func TestRepliesAreFramed(t *testing.T) {
	large := strings.Repeat("x", 100_000)
	for name, test := range map[string]struct {
		method, length, write, want string
		status                      int
		cut                         bool
	}{
		"empty":        {status: 200},
		"sized":        {status: 201, length: "2", write: "ab", want: "ab"},
		"unsized":      {status: 599, write: large, want: large},
		"head":         {status: 200, method: "HEAD", length: "2", write: "ab"},
		"unsized head": {status: 200, method: "HEAD"},
		"no content":   {status: 204, length: "2", write: "ab"},
		"not modified": {status: 304, write: "ab"},
		"short":        {status: 200, length: "3", write: "ab", want: "ab", cut: true},
		"long":         {status: 200, length: "1", write: "ab", cut: true},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, end string) {
				c := start(t, testTimeout, func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Add("A", "b\r\nC: d")
					if test.length != "" {
						w.Header().Set("Content-Length", test.length)
					}
					w.WriteHeader(test.status)
					_, _ = io.WriteString(w, test.write)
				}).dial()
				method := "GET"
				if test.method != "" {
					method = test.method
				}
				for range 2 {
					resp := c.send(method + " / HTTP/1.1\r\nHost: h\r\n" + end).head(method)
					require.Equal(t, test.status, resp.StatusCode)
					require.Equal(t, []string{"b  C: d"}, resp.Header["A"])
					require.NotEmpty(t, resp.Header.Get("Date"))
					body, err := io.ReadAll(resp.Body)
					require.Equal(t, test.want, string(body))
					if test.cut {
						require.ErrorIs(t, err, io.ErrUnexpectedEOF)
						return
					}
					require.NoError(t, err)
				}
			})
		})
	}
}

func TestStreamEndsWithTrailers(t *testing.T) {
	onBoth(t, func(t *testing.T, end string) {
		seen := make(chan struct{})
		resp := start(t, testTimeout, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "a")
			w.(http.Flusher).Flush()
			<-seen
			w.Header().Set(http.TrailerPrefix+"Sum", "1")
		}).dial().send(get + end).head("GET")
		_, err := io.ReadFull(resp.Body, make([]byte, 1))
		close(seen)
		require.NoError(t, err)
		_, err = io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.Equal(t, "1", resp.Trailer.Get("Sum"))
	})
}

func TestPanicEndsOnlyItsConnection(t *testing.T) {
	onBoth(t, func(t *testing.T, end string) {
		r := start(t, testTimeout, func(http.ResponseWriter, *http.Request) { panic("oops") })
		r.dial().send(get + end).requireClosed()
		r.dial().send(get + end).requireClosed()
	})
}

func TestWriteDeadlineEndsACallerThatDoesNotRead(t *testing.T) {
	onBoth(t, func(t *testing.T, end string) {
		ended := make(chan error)
		start(t, testTimeout, func(w http.ResponseWriter, req *http.Request) {
			err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(20 * time.Millisecond))
			for piece := make([]byte, 1<<16); err == nil; {
				_, err = w.Write(piece)
			}
			ended <- req.Context().Err()
		}).dial().send(get + end)
		require.ErrorIs(t, <-ended, context.Canceled)
	})
}

func TestIdleTimeoutSparesACallInFlight(t *testing.T) {
	onBoth(t, func(t *testing.T, end string) {
		c := start(t, time.Millisecond, func(_ http.ResponseWriter, req *http.Request) {
			time.Sleep(3 * watchAfter)
			assert.NoError(t, req.Context().Err())
		}).dial()
		require.Empty(t, c.send(get+end).body())
		c.requireClosed()
	})
}

func TestShutdownFinishesCallsAndClosesIdleConnections(t *testing.T) {
	onBoth(t, func(t *testing.T, end string) {
		entered, proceed := make(chan struct{}), make(chan struct{})
		r := start(t, testTimeout, func(_ http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				close(entered)
				<-proceed
				assert.NoError(t, req.Context().Err())
			}
		})
		idle, busy := r.dial(), r.dial().send(post+end)
		require.Empty(t, idle.send(get+end).body())
		<-entered
		r.stop()
		idle.requireClosed()
		select {
		case <-r.ended:
			t.Error("Serve returned with a call in flight")
		default:
		}
		close(proceed)
		resp := busy.head("POST")
		require.True(t, resp.StatusCode == http.StatusOK && resp.Close)
		busy.requireClosed()
	})
}

func TestServeReportsAFailedListener(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	require.ErrorIs(t, Serve(t.Context(), &http.Server{}, l), net.ErrClosed)
}

func TestStoppingWaitsForHandlersButNotForNetHTTPsOwnReads(t *testing.T) {
	t.Parallel()
	began := make(chan struct{})
	slow := start(t, testTimeout, func(w http.ResponseWriter, r *http.Request) {
		close(began)
		_, _ = io.Copy(w, r.Body)
	})
	uploader := slow.dial().send("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 4\r\n\r\n")
	<-began
	slow.stop()

	r := start(t, testTimeout, func(http.ResponseWriter, *http.Request) {})
	c := r.dial().send("OPTIONS * HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	require.Equal(t, http.StatusContinue, c.head("OPTIONS").StatusCode)
	r.stop()
	_, err := c.in.ReadByte()
	require.ErrorIs(t, err, io.EOF)

	require.Equal(t, "late", uploader.send("late").body())
}
