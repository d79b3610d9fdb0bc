package front

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	get  = "GET / HTTP/1.1\r\nHost: h\r\n"
	post = "POST / HTTP/1.1\r\nHost: h\r\n"
)

var plainRequests = []string{
	get + "\r\n",
	"GET //a%2Fb?c=d HTTP/1.1\r\nhost:h:80\r\nconnection: Keep-Alive\r\nA: 1\r\nB:\r\na:\t2 \r\n\r\n",
	post + "Content-Length: 0\r\n\r\n",
	post + "Content-Length: 6\r\nA: b\r\n\r\na\r\n\r\nb",
}

var otherRequests = []string{
	get, get + "\r\nG", "\r\n" + get + "\r\n", get + "\n",
	"GET / HTTP/1.0\r\nHost: h\r\n\r\n", "GET  / HTTP/1.1\r\nHost: h\r\n\r\n", "GET http://a/ HTTP/1.1\r\nHost: h\r\n\r\n",
	"CONNECT / HTTP/1.1\r\nHost: h\r\n\r\n", "GET /%zz HTTP/1.1\r\nHost: h\r\n\r\n", "GET /\n HTTP/1.1\r\nHost: h\r\n\r\n",
	"GET / HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", "GET / HTTP/1.1\r\nHost:\r\nHost: h\r\n\r\n", get + "Host: h\r\n\r\n",
	get + "A: b\r\n c\r\n\r\n", get + "A : b\r\n\r\n", get + "A: b\nC: d\r\n\r\n", get + "A: b\rc\r\n\r\n", get + "A\r\n\r\n",
	get + "Connection: close\r\n\r\n", get + "Upgrade: a\r\n\r\n", get + "Expect: 100-continue\r\n\r\n", get + "Pragma: other\r\n\r\n",
	post + "Content-Length: 2\r\n\r\na", post + "Content-Length: 1\r\n\r\nab", post + "Content-Length: +1\r\n\r\na",
	post + "Content-Length:\r\n\r\n", post + "Content-Length: 1, 1\r\n\r\na", post + "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
	post + "Content-Length: 5\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
}

func TestOnlyUnambiguousRequestsArePlain(t *testing.T) {
	var r request
	r.init(t.Context(), "")
	for _, text := range plainRequests {
		assert.True(t, r.parse([]byte(text)), "%q", text)
	}
	for _, text := range otherRequests {
		assert.False(t, r.parse([]byte(text)), "%q", text)
	}
}

func TestPlainRequestsMeanTheSameToNetHTTP(t *testing.T) {
	var r request // shared, to show that nothing carries over
	r.init(t.Context(), "")
	pieces := rapid.SampledFrom([]string{"", "\r", "\n", "\r\n", " ", "\t", ":", "\x00", "\xff", "0", "1", "a", "%", "?", "#", ",",
		"\r\nHost: g", "\r\nContent-Length: 1", "\r\nTransfer-Encoding: chunked", "\r\nPragma: no-cache"})
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(plainRequests).Draw(t, "request")
		for range 3 {
			// Every position, since few edits leave a request plain.
			piece, cut := pieces.Draw(t, "piece"), rapid.IntRange(0, 1).Draw(t, "cut")
			var stillPlain []string
			for at := range len(text) {
				if edited := text[:at] + piece + text[at+cut:]; r.parse([]byte(edited)) {
					requireSameAsNetHTTP(t, &r.Request, edited)
					stillPlain = append(stillPlain, edited)
				}
			}
			text = rapid.SampledFrom(append(stillPlain, text)).Draw(t, "next")
		}
	})
}

func requireSameAsNetHTTP(t *rapid.T, got *http.Request, text string) {
	in := bufio.NewReader(strings.NewReader(text))
	want, err := http.ReadRequest(in)
	require.NoError(t, err, "%q", text)
	describe := func(r *http.Request) []any {
		body, err := io.ReadAll(r.Body)
		return []any{r.Method, r.RequestURI, r.URL, r.Host, r.Header, r.ContentLength, r.Close, string(body), err}
	}
	require.Equal(t, describe(want), describe(got), "%q", text)
	require.Zero(t, in.Buffered(), "%q", text)
}
