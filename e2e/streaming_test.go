package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// streamWay is one way to reach a router.
type streamWay struct {
	name, url, proto string
	client           *http.Client
}

func TestStreaming(t *testing.T) {
	t.Parallel()
	warmGoCache(t)
	cert := harness.NewCertificate(t)
	certs := harness.Project(t, files{"cert.pem": cert.Cert, "key.pem": cert.Key})
	c := harness.Start(t, "-config", streamTLSConfig(t, certs))
	require.Regexp(t, "^https://", c.RouterAddr)
	putSecrets(t, c, "default", "sockets", map[string]string{"word": "secret "})
	dir := harness.Project(t, files{"sockets.bivy.hcl": streamSockets("one ")})
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "streaming"))))
	require.Contains(t, c.MustRun(t, "apply", dir).Stdout, c.RouterAddr+"/python")
	require.Contains(t, c.MustRun(t, "status").Stdout, c.RouterAddr)

	plain := streamWay{"plain", c.StartServer(t, "router").RouterAddr, "HTTP/1.1", cert.Client(t, false)}
	secure := streamWay{"tls", c.RouterAddr, "HTTP/1.1", cert.Client(t, false)}
	for _, way := range []streamWay{plain, secure, {"http2", c.RouterAddr, "HTTP/2.0", cert.Client(t, true)}} {
		for _, runtime := range []string{"python", "node", "go", "binary"} {
			t.Run(way.name+"/"+runtime, func(t *testing.T) {
				anEventIsSeenBeforeTheFunctionReturns(t, way, "/"+runtime)
				bodiesStreamBothWays(t, way, "/"+runtime)
			})
		}
	}
	t.Run("a WebSocket is a call in flight", func(t *testing.T) { aSocketIsACallInFlight(t, plain) })
	t.Run("WebSockets outlast timeouts and drain on an update", func(t *testing.T) { socketsLastAndDrain(t, c, secure, dir) })
	t.Run("certificates are reloaded", func(t *testing.T) { certificatesAreReloaded(t, c, cert, certs) })
}

func streamTLSConfig(t *testing.T, dir string) string {
	return harness.ConfigFile(t, fmt.Sprintf("router {\n tls {\n cert_file = %q\n key_file = %q\n }\n}\n",
		filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")))
}

func streamContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func (w streamWay) open(t *testing.T, method, path string, body io.Reader, header http.Header) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(streamContext(t), method, w.url+path, body)
	require.NoError(t, err)
	req.Header = header
	resp, err := w.client.Do(req)
	require.NoError(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	require.Equal(t, http.StatusOK, resp.StatusCode, resp.Header)
	require.Equal(t, w.proto, resp.Proto)
	return resp
}

func requireNext(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

// The function cannot go on until the gate exists. Its first event is the scheme that it saw.
func anEventIsSeenBeforeTheFunctionReturns(t *testing.T, way streamWay, path string) {
	gate := filepath.Join(t.TempDir(), "gate")
	resp := way.open(t, http.MethodGet, path, nil, http.Header{"Gate": {gate}, "Accept": {"text/event-stream"}, "X-Forwarded-Proto": {"other"}})
	require.Contains(t, resp.Header.Get("Content-Type"), "text/event-stream")
	requireNext(t, resp.Body, "data: "+resp.Request.URL.Scheme+"\n\n")
	require.NoError(t, os.WriteFile(gate, nil, 0o644))
	rest, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, "data: last\n\n", string(rest))
}

// The bulk of the request is not sent until its start has come back.
func bodiesStreamBothWays(t *testing.T, way streamWay, path string) {
	bulk := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bulk)
	later, feed := io.Pipe()
	defer context.AfterFunc(streamContext(t), func() { _ = feed.Close() })()
	defer feed.Close()
	body := io.MultiReader(strings.NewReader("start"), later, bytes.NewReader(bulk))
	resp := way.open(t, http.MethodPost, path, body, http.Header{"Content-Type": {"application/x-stream"}})
	requireNext(t, resp.Body, "start")
	require.NoError(t, feed.Close())
	rest, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.True(t, bytes.Equal(bulk, rest), "%d bytes came back", len(rest))
}

const streamSocketTimeout = 2 * time.Second

func streamSockets(word string) string {
	return fmt.Sprintf(`
environment "socket-custom" {
  pool_size = 0
  runtime { command = ["python3", "-c", file("socket_runtime.py")] }
}
function "socket-go" {
  package    = "stream-go"
  entrypoint = "Socket"
  env        = { WORD = %q }
  secrets    = { SECRET = "sockets#word" }
  timeout    = %q
  scaling { idle_timeout = "1s" }
}
route "socket-go" {
  path     = "/socket-go"
  function = "socket-go"
}`, word, streamSocketTimeout) + spec("socket-custom", "socket-custom", "stream.sh", fmt.Sprintf(`
  env     = { WORD = %q }
  secrets = { SECRET = "sockets#word" }
  timeout = "10m"
  scaling {
    max         = 1
    concurrency = 1
    queue       = 1
  }`, word))
}

// dial tries again, since a slow machine may not finish the handshake within a short timeout.
func (w streamWay) dial(t *testing.T, path string) (conn *websocket.Conn) {
	t.Helper()
	harness.Eventually(t, path+" takes a WebSocket", func() (err error) {
		conn, _, err = websocket.Dial(streamContext(t), w.url+path, &websocket.DialOptions{HTTPClient: w.client}) //nolint:bodyclose // Dial owns it
		return err
	})
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

func socketEchoes(t *testing.T, conn *websocket.Conn, word string) error {
	ctx := streamContext(t)
	if err := conn.Write(ctx, websocket.MessageText, []byte("echo")); err != nil {
		return err
	}
	_, text, err := conn.Read(ctx)
	if err == nil {
		require.Equal(t, word+" secret echo", string(text))
	}
	return err
}

func requireEcho(t *testing.T, conn *websocket.Conn, word string) {
	t.Helper()
	require.NoError(t, socketEchoes(t, conn, word))
}

// The function has one slot and room for one waiting call.
func aSocketIsACallInFlight(t *testing.T, way streamWay) {
	conn := way.dial(t, "/socket-custom")
	requireEcho(t, conn, "one")
	answers := make(chan harness.Response, 2)
	for range cap(answers) {
		go func() {
			got, _ := (&harness.Cluster{RouterAddr: way.url}).Send(http.MethodPost, "/socket-custom", "", nil) // a failure has no status
			answers <- got
		}()
	}
	require.Equal(t, http.StatusTooManyRequests, (<-answers).Status)
	requireEcho(t, conn, "one")
	require.NoError(t, conn.CloseNow())
	waited := <-answers
	require.Equal(t, http.StatusOK, waited.Status)
	require.Equal(t, "2", waited.Body, "messages that the socket had carried when the call got in")
}

func socketsLastAndDrain(t *testing.T, c *harness.Cluster, way streamWay, dir string) {
	var brief, fresh *websocket.Conn
	patient := way.dial(t, "/socket-custom")
	harness.Eventually(t, "a quiet socket outlasts idle_timeout and timeout together", func() error {
		brief = way.dial(t, "/socket-go")
		time.Sleep(2 * streamSocketTimeout) // only time can show that they do not apply
		cut := socketEchoes(t, brief, "one")
		if cut != nil {
			report, err := c.API(t).FunctionReport(t.Context(), "socket-go")
			require.NoError(t, err)
			require.NotNil(t, report.LastError, "only the replacement of an instance after a slow handshake may cut it: %v", cut)
		}
		return cut
	})
	awaitInstances(t, c, "socket-go", 1)

	harness.WriteFiles(t, dir, files{"sockets.bivy.hcl": streamSockets("two ")})
	c.MustRun(t, "apply", dir)
	harness.Eventually(t, "a new socket gets the new version", func() error {
		fresh = way.dial(t, "/socket-go")
		return socketEchoes(t, fresh, "two")
	})
	ctx := streamContext(t)
	_, _, err := brief.Read(ctx)
	require.Error(t, err)
	require.NoError(t, ctx.Err(), "the old version's socket is closed once its timeout has passed")
	requireEcho(t, patient, "one")
	requireEcho(t, way.dial(t, "/socket-custom"), "two")

	require.NoError(t, fresh.CloseNow())
	awaitInstances(t, c, "socket-go", 0)
}

func certificatesAreReloaded(t *testing.T, c *harness.Cluster, old harness.Certificate, dir string) {
	served := func(cert harness.Certificate) error {
		resp, err := cert.Client(t, true).Get(c.RouterAddr + "/no-route")
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	next := harness.NewCertificate(t)
	harness.WriteFiles(t, dir, files{"cert.pem": next.Cert})
	harness.Eventually(t, "the mismatched pair is noticed", func() error {
		require.NoError(t, served(old))
		return holds(strings.Contains(c.Log(), "keeping the old TLS certificate"), "nothing is logged")
	})
	requireRefusal(t, c.Run(t, "server", "-config", streamTLSConfig(t, dir), "-role", "router",
		"-data-dir", t.TempDir(), "-router-addr", "127.0.0.1:0"), "router.tls", "does not match")

	harness.WriteFiles(t, dir, files{"key.pem": next.Key})
	harness.Eventually(t, "the new certificate is served", func() error { return served(next) })
	require.Error(t, served(old))
	require.NotContains(t, c.Log(), "TLS handshake error")
}
