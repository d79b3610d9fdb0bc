package router

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

// answering is a testRouter whose function sends text as it is. With keepOpen, it does so for every request on a connection.
func answering(t *testing.T, text string, keepOpen bool) (*testRouter, *worker) {
	return serving(t, nil, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		for in := bufio.NewReader(conn); ; {
			if _, err := io.WriteString(conn, text); err != nil || !keepOpen {
				return
			}
			if _, err := http.ReadRequest(in); err != nil {
				return
			}
		}
	})
}

// record makes a call with no HTTP client between, since one would edit the headers.
func (r *testRouter) record(method string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	r.Call(recorder, httptest.NewRequest(method, "/", nil), api.DefaultNamespace, api.FunctionReference{Name: "f"})
	return recorder
}

const (
	okLine  = "HTTP/1.1 200 OK\r\n"
	chunked = "Transfer-Encoding: chunked\r\n"
	chunks  = "1\r\na\r\n1;x=y\r\nb\r\n0\r\n"
)

func TestRepliesReachTheCallerAsTheFunctionSentThem(t *testing.T) {
	large := strings.Repeat("x", maxHeadSize-len(okLine+"A: \r\n\r\n"))
	for name, test := range map[string]struct {
		method, text, body string
		header             http.Header
	}{
		"sized":              {text: okLine + "content-length: 2\r\nContent-Length: 2\r\n\r\nabc", body: "ab", header: http.Header{"Content-Length": {"2"}}},
		"until the end":      {text: "HTTP/1.1 200\nA: 1\na:\t2 \n\nab", body: "ab", header: http.Header{"A": {"1", "2"}}},
		"chunked":            {text: okLine + chunked + "Content-Length: 9\r\n\r\n" + chunks + "\r\n", body: "ab"},
		"chunked HTTP/1.0":   {text: "HTTP/1.0 200 OK\r\n" + chunked + "Content-Length: 1\r\n\r\n" + chunks + "\r\n", body: "ab"},
		"a last LF alone":    {text: okLine + chunked + "\r\n" + chunks + "\n", body: "ab"},
		"a CR too many":      {text: okLine + "A: 1\r\r\nB: 2\r\n\r\n", header: http.Header{"A": {"1"}, "B": {"2"}}},
		"interim":            {text: "HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + okLine + "\r\nab", body: "ab"},
		"head":               {method: "HEAD", text: okLine + "Content-Length: 2\r\n\r\nab", header: http.Header{"Content-Length": {"2"}}},
		"hop by hop":         {text: okLine + "Connection: a\r\nA: 1\r\nKeep-Alive: 1\r\nX-Bivy-Error: a\r\n\r\n"},
		"hop by hop, closed": {text: okLine + "Connection: close, a\r\nA: 1\r\n\r\n"},
		"pragma":             {text: okLine + "Pragma: no-cache\r\n\r\n", header: http.Header{"Pragma": {"no-cache"}}},
		"largest head":       {text: okLine + "A: " + large + "\r\n\r\nab", body: "ab", header: http.Header{"A": {large}}},
		"trailers in HTTP/1.0": {
			text: "HTTP/1.0 200 OK\r\n" + chunked + "\r\n" + chunks + "A: 1\n\n", body: "ab", header: http.Header{"Trailer:A": {"1"}},
		},
		"trailers": {
			text: okLine + chunked + "Trailer: A, Unsent\r\n\r\n" + chunks + "A: 1\r\nb: 2\r\nContent-Length: 1\r\nX-Bivy-Error: a\r\n\r\n",
			body: "ab", header: http.Header{"Trailer:A": {"1"}, "Trailer:B": {"2"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := answering(t, test.text, false)
			got := r.record(cmp.Or(test.method, "GET"))
			want := http.Header{"Content-Type": nil, requestIDHeader: got.Header()[requestIDHeader]}
			maps.Copy(want, test.header)
			require.Equal(t, http.StatusOK, got.Code)
			require.Equal(t, want, got.Header())
			require.Equal(t, test.body, got.Body.String())
		})
	}
}

func TestBrokenRepliesAreBlamedRightly(t *testing.T) {
	for reason, texts := range map[string][]string{
		"bad_reply": {
			"\r\n", "HTTP/2.0 200 OK\r\n\r\n", "HTTP/1.1 099 OK\r\n\r\n", "HTTP/1.1 2000 OK\r\n\r\n", "HTTP/1.1 101 Unasked\r\n\r\n",
			okLine + "Content-Length : 1\r\n\r\na", okLine + "Content-Length: +1\r\n\r\na", okLine + "A: \x00\r\n\r\n", okLine + "A\r\n\r\n",
			okLine + "Transfer-Encoding: gzip\r\n\r\n", "HTTP/1.0 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n", okLine + chunked + chunked + "\r\n",
			okLine + "A: 1\r2\r\n\r\n", okLine + chunked + "\r\n" + chunks + "A\r\n\r\n", okLine + chunked + "\r\n" + chunks + "A : 1\r\n\r\n",
			okLine + "A: " + strings.Repeat("x", maxHeadSize) + "\r\n\r\n", strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", maxInterim) + okLine + "\r\n",
		},
		"instance_failed": {
			"HTTP/1.", okLine + "Conte", okLine + "Content-Length: 2\r\n\r\na", okLine + chunked + "\r\n" + chunks, okLine + chunked + "\r\nx\r\n",
		},
	} {
		for _, text := range texts {
			r, _ := answering(t, text, false)
			require.Equal(t, reason, r.record("GET").Header().Get(api.ErrorHeader), "%.80q", text)
		}
	}
}

func TestNoCallGetsWhatIsLeftOfAnEarlierReply(t *testing.T) {
	const sized = "Content-Length: 2\r\n\r\nab"
	for _, test := range []struct{ method, text string }{
		{"GET", okLine + sized + "c"},
		{"GET", okLine + chunked + "\r\n" + chunks + "\r\nc"},
		{"GET", okLine + "Connection: close\r\n" + sized},
		{"GET", "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\n" + sized},
		{"GET", "HTTP/1.1 204 No Content\r\n" + sized},
		{"HEAD", okLine + "Content-Length: 2\r\n\r\n"},
	} {
		r, w := answering(t, test.text, true)
		for range 2 {
			require.Empty(t, r.record(test.method).Header().Get(api.ErrorHeader), "%q", test.text)
		}
		require.EqualValues(t, 2, w.dials.Load(), "%q", test.text)
	}
}
