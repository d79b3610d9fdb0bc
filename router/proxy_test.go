package router

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestHeadersCannotBeForged(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r, w := serving(t, nil, func(w http.ResponseWriter, req *http.Request) {
		seen <- req
		w.Header().Set(api.ErrorHeader, "forged")
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
	})
	const uri = "/f/a%2Fb%0D%0AX:%201?q=1"
	req := r.request("GET", uri, nil)
	for _, name := range []string{"X-Fission-Function-Name", "X_Fission_Timer_Name", "X-Bivy-X", "X-Forwarded-For", "Hop"} {
		req.Header.Set(name, "forged")
	}
	req.Header.Set("Connection", "Hop")
	got := r.do(req)
	require.Empty(t, got.reason())
	require.Equal(t, []string{"a=1", "b=2"}, got.header["Set-Cookie"])
	in := <-seen
	require.Equal(t, uri, in.RequestURI)
	in.Header.Del("User-Agent")
	in.Header.Del("Accept-Encoding")
	require.Equal(t, http.Header{
		"X-Fission-Function-Name": {"f"}, "X-Fission-Function-Namespace": {"default"}, "X-Fission-Function-Uid": {"uid"},
		"X-Fission-Function-Resourceversion": {"7"}, "X-Fission-Params-Id": {"a/b%0D%0AX: 1"}, fullURLHeader: {uri},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {r.address}, "X-Forwarded-Proto": {"http"},
		requestIDHeader: got.header[requestIDHeader], routeParamsHeader: {"id=a%2Fb%0D%0AX%3A+1"},
	}, in.Header)

	custom := w.Instance
	custom.ID, custom.Custom = "custom", true
	r.list(&worker{Instance: custom})
	req = httptest.NewRequest("POST", "/specialize?q=1", nil)
	req.Header.Set("X-Fission-Timer-Name", "nightly")
	req.Header.Set("X-Fission-Function-Name", "forged")
	r.Call(httptest.NewRecorder(), req, api.DefaultNamespace, api.FunctionReference{Name: "f"})
	in = <-seen
	require.Equal(t, "/?q=1", in.RequestURI)
	require.Equal(t, "nightly", in.Header.Get("X-Fission-Timer-Name"))
	require.Equal(t, []string{"f"}, in.Header["X-Fission-Function-Name"])
}

func echo(w http.ResponseWriter, req *http.Request) {
	if body, err := io.ReadAll(req.Body); err == nil {
		_, _ = w.Write(body)
	}
}

func TestBodiesUpToTheLimitComeBackWhole(t *testing.T) {
	const limit = 1 << 20
	r, _ := serving(t, func(s *api.FunctionSpec) { s.MaxBody = limit }, echo)
	for _, size := range []int{0, 1, smallBody, smallBody + 1, limit} {
		text := strings.Repeat("0123456", size)[:size]
		for _, body := range []io.Reader{strings.NewReader(text), io.MultiReader(strings.NewReader(text))} {
			got := r.do(r.request("POST", "/f/1", body))
			require.NoError(t, got.err)
			require.True(t, got.status == http.StatusOK && got.body == text, "size %d, %T", size, body)
		}
	}
	r.release(1, func(s *api.FunctionSpec) { s.MaxBody = 3 })
	for _, rest := range []string{"Content-Length: 4\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n4\r\nabcd\r\n"} {
		conn, in := r.raw("POST /f/1 HTTP/1.1\r\nHost: h\r\n" + rest)
		require.Equal(t, http.StatusRequestEntityTooLarge, readReply(t, in).StatusCode)
		require.NoError(t, conn.Close())
	}
}

func readReply(t *testing.T, in *bufio.Reader) *http.Response {
	resp, err := http.ReadResponse(in, nil)
	require.NoError(t, err)
	return resp
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	r, _ := serving(t, nil, func(w http.ResponseWriter, req *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(req.Body); lines.Scan(); _ = control.Flush() {
			_, _ = io.WriteString(w, lines.Text())
		}
		w.Header().Set(http.TrailerPrefix+"Sum", "1")
	})
	conn, in := r.raw("POST /f/1 HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\na\n\r\n")
	resp := readReply(t, in)
	first, err := io.ReadAll(io.LimitReader(resp.Body, 1))
	require.NoError(t, err)
	_, err = io.WriteString(conn, "2\r\nb\n\r\n0\r\n\r\n")
	require.NoError(t, err)
	rest, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, "ab1", string(first)+string(rest)+resp.Trailer.Get("Sum"))
}

func TestACallThatMayHaveRunIsNotRepeated(t *testing.T) {
	var count atomic.Int32
	replies := map[string]string{
		"dies": "", "garbage": "hello\r\n\r\n", "lengths": "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"cut": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "old": "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\n\nok",
	}
	r, _ := serving(t, nil, func(w http.ResponseWriter, req *http.Request) {
		count.Add(1)
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, replies[req.Header.Get("X-Fission-Params-Id")])
		_ = conn.Close()
	})
	require.Equal(t, "instance_failed", r.get("/f/dies").reason())
	require.Equal(t, "bad_reply", r.get("/f/garbage").reason())
	require.Equal(t, "bad_reply", r.get("/f/lengths").reason())
	require.Equal(t, "ok", r.get("/f/old").body)
	require.ErrorIs(t, r.get("/f/cut").err, io.ErrUnexpectedEOF)
	require.EqualValues(t, len(replies), count.Load())
}

func TestTimeoutReportsAStuckFunction(t *testing.T) {
	r, _ := serving(t, func(s *api.FunctionSpec) { s.Timeout = api.Duration(50 * time.Millisecond) },
		func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	require.Equal(t, http.StatusGatewayTimeout, r.get("/f/1").status)
	eventually(t, func() (reported bool) {
		r.locked(func() { reported = len(r.stuck) == 1 })
		return reported
	})
}

func TestAStuckInstanceIsPassedOverUntilItShouldHaveBeenDrained(t *testing.T) {
	t.Parallel()
	r, _ := serving(t, func(s *api.FunctionSpec) { s.Timeout = api.Duration(50 * time.Millisecond) },
		func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	start := time.Now()
	for range 2 {
		require.Equal(t, http.StatusGatewayTimeout, r.get("/f/1").status)
	}
	require.Greater(t, time.Since(start), stuckPause, "the second call waited for a replacement first")
}

func TestDisconnectReachesTheFunction(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	r, w := serving(t, nil, func(_ http.ResponseWriter, req *http.Request) {
		leave()
		<-req.Context().Done()
	})
	require.ErrorIs(t, r.do(r.request("GET", "/f/1", nil).WithContext(ctx)).err, context.Canceled)
	eventually(t, func() bool { return len(w.slots) == 0 })
	r.locked(func() { require.Empty(t, r.stuck) })
}

func TestUpgradePassesThrough(t *testing.T) {
	r, _ := serving(t, nil, func(w http.ResponseWriter, req *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: "+req.Header.Get("Upgrade")+"\r\n\r\nhi ")
		_, _ = io.CopyN(conn, conn, 4)
		_ = conn.Close()
	})
	conn, in := r.raw("GET /f/1 HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	require.Equal(t, "echo", readReply(t, in).Header.Get("Upgrade"))
	_, err := io.WriteString(conn, "ping")
	require.NoError(t, err)
	rest, err := io.ReadAll(in)
	require.NoError(t, err)
	require.Equal(t, "hi ping", string(rest))
}

func TestFunctionMayAnswerBeforeTheBodyEnds(t *testing.T) {
	r, w := serving(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusUnauthorized)
	})
	_, in := r.raw("POST /f/1 HTTP/1.1\r\nHost: h\r\nContent-Length: 1000000\r\n\r\nstart")
	resp := readReply(t, in)
	require.Equal(t, http.StatusUnauthorized, resp.StatusCode)
	require.True(t, resp.Close, "the rest of the body must not be read as a request")
	eventually(t, func() bool { return len(w.slots) == 0 })
}

func TestSlowCallerIsNotAStuckFunction(t *testing.T) {
	conn, function := net.Pipe()
	body, caller := io.Pipe()
	u := startUpload(conn, body, 1, 1, pace{allowance: testTimeout})
	eventually(t, func() bool { return u.slowCaller(time.Hour) })
	_, err := caller.Write([]byte("a"))
	require.NoError(t, err)
	eventually(t, u.consumed.Load)
	require.False(t, u.slowCaller(time.Hour), "now it is the function that does not read")
	require.NoError(t, function.Close())
	<-u.done
}
