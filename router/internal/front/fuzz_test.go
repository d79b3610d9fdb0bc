package front

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// lastRequest ends every input. Its reply shows that the connection is still open and in step.
const lastRequest = "GET /last HTTP/1.1\r\nHost: h\r\n\r\n"

// FuzzRequests sends the same bytes to both servers. The handler must see the same
// requests, and the caller the same replies. In the input, | ends a read.
func FuzzRequests(f *testing.F) {
	const sized, chunked = post + "Content-Length: 1\r\n\r\na", "Transfer-Encoding: chunked\r\n"
	smuggled := fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(lastRequest), lastRequest)
	for _, seed := range slices.Concat(plainRequests, otherRequests, []string{
		// Pipelined, and cut in odd places.
		sized + sized, sized + "|" + sized, sized + "P|" + sized[1:], post + "|\r\n", post + "\r|\n", post + "Content-Length: 2\r\n\r\na|b",
		// Line ends between requests, which net/http allows only after a POST.
		sized + "|\r\n", sized + "\r\n", sized + "|\r|\n|\r\n" + sized, sized + "|\n\n\n\n\n", get + "\r\n|\r\n", sized + "|\r\n" + get + "\r\n|\r\n",
		// A request inside a body.
		get + smuggled, "HEAD / HTTP/1.1\r\nHost: h\r\n" + smuggled, post + "Content-Length: 0\r\n" + smuggled, post + chunked + smuggled,
		post + "Transfer-Encoding : chunked\r\n" + smuggled, post + "Transfer_Encoding: chunked\r\n" + smuggled, post + "A: b\n" + chunked + smuggled,
		post + "Transfer-Encoding: identity\r\n" + smuggled, post + "Transfer-Encoding:\r\n chunked\r\n" + smuggled, post + "A: b\r\n " + smuggled,
		post + "Connection: Content-Length\r\n" + smuggled, post + "\n" + smuggled, post + " " + smuggled,
		// Odd lengths.
		post + "Content-Length: 001\r\n\r\na", post + "Content-Length: -0\r\n\r\n", post + "Content-Length: 0x1\r\n\r\na", post + "Content-Length: 1_0\r\n\r\n0123456789",
		post + "Content-Length:\t1\t\r\n\r\na", post + "Content-Length: \v1\r\n\r\na", post + "Content-Length: 18446744073709551617\r\n\r\na",
		post + "Content-Length: 8140\r\n\r\n" + strings.Repeat("a", 8140), post + "Content-Length: 9000\r\n\r\n" + strings.Repeat("a", 9000),
		// What net/http acts on.
		post + chunked + "\r\n|1;a=b\r\na\r\n0\r\n\r\n", post + chunked + "Trailer: A\r\n\r\n0\r\nA: b\r\n\r\n", post + "Trailer: A\r\n\r\n",
		post + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n|a", get + "Expect: a\r\n\r\n", get + "Pragma: no-cache\r\n\r\n",
		get + "Connection: keep-alive\r\nConnection: close\r\n\r\n", "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "get /a#b?%zz\xff HTTP/1.1\r\nHost: [::1]\r\nA: \xff\r\n\r\n",
	}) {
		f.Add(seed)
		f.Add(plainRequests[1] + "|" + seed) // nothing of an earlier request may show
	}
	ours, reference := startBoth(f)
	f.Fuzz(func(t *testing.T, input string) {
		require.Equal(t, requestsSeen(reference, input), requestsSeen(ours, input), "%q", input)
	})
}

func requestsSeen(s *scriptedServer, input string) (seen []any) {
	output := s.run(append(strings.Split(input, "|"), lastRequest), func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		seen = append(seen, []any{
			r.Method, r.RequestURI, *r.URL, r.Proto, r.ProtoMajor, r.ProtoMinor, r.Host, r.Header.Clone(), r.RemoteAddr,
			r.ContentLength, r.TransferEncoding, r.Close, r.Body == http.NoBody, string(body), err != nil, r.Trailer,
		})
		w.Header()["Date"] = nil
	})
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, "Date: ") { // net/http answers some requests itself
			seen = append(seen, line)
		}
	}
	return seen
}

// FuzzReplies runs the same handler on both servers. Its writes must have the same results, and
// the replies must parse alike. A negative length sets no Content-Length. See runStep for the steps.
func FuzzReplies(f *testing.F) {
	for _, steps := range []string{
		"", "Wab", "Wa|W|Wb", "Wa|F|Wb", "F", "Wabc|Wab", "Wab|Wc", "Wa|B|Wb", "W0\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", "Wa|P", "C|Wab", "Wab|C",
		"S204|Wab", "HContent-Type:a|S304|Wab", "S599|S200|Wab", "S101|Wab", "HLink:a|S103|S100|HA:b|S201|Wab", "S103", "S99",
		"Ha:1|HA: 2\t|HB:|Wab|HC:late", "HA:b\r\nContent-Length: 0\r\n\r\n|Wab", "HA\r\nB:c|H:d|HE F:g", "HA:\x00", "HDate:today", "HPragma:no-cache",
		"Wab|TA:1|Ta:2|TB:c\r\n\r\nd", "TA:1", "TA B:1|T:2", "S204|TA:1",
	} {
		for _, length := range []int16{-1, 0, 2} {
			f.Add(false, length, steps)
			f.Add(true, length, steps)
		}
	}
	ours, reference := startBoth(f)
	f.Fuzz(func(t *testing.T, head bool, length int16, steps string) {
		method := map[bool]string{false: http.MethodGet, true: http.MethodHead}[head]
		require.Equal(t, repliesSeen(reference, method, length, steps), repliesSeen(ours, method, length, steps), "%s %d %q", method, length, steps)
	})
}

func repliesSeen(s *scriptedServer, method string, length int16, steps string) (seen []any) {
	output := s.run([]string{method + " / HTTP/1.1\r\nHost: h\r\n\r\n", lastRequest}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/last" {
			return
		}
		w.Header()["Content-Type"] = nil
		if length >= 0 {
			w.Header().Set("Content-Length", strconv.Itoa(int(length)))
		}
		for step := range strings.SplitSeq(steps, "|") {
			if step != "" {
				seen = append(seen, runStep(w, step[0], step[1:]))
			}
		}
	})
	for in := bufio.NewReader(strings.NewReader(output)); ; {
		if _, err := in.Peek(1); err != nil {
			return seen
		}
		resp, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			return append(seen, "a malformed head")
		}
		if _, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			resp.Header.Set("Date", "valid")
		}
		if length < 0 {
			resp.Header.Del("Content-Length") // either server may choose chunks instead
		}
		body, err := io.ReadAll(resp.Body)
		final := resp.StatusCode >= http.StatusOK
		if seen = append(seen, []any{resp.StatusCode, resp.Header, final && resp.Close, string(body), err != nil, resp.Trailer}); err != nil {
			return seen
		}
		if final {
			method = http.MethodGet
		}
	}
}

// runStep does one thing that the package's comment lets a handler do, and returns the result.
func runStep(w http.ResponseWriter, verb byte, text string) string {
	name, value, _ := strings.Cut(text, ":")
	name = http.CanonicalHeaderKey(name)
	switch verb {
	case 'H':
		if !slices.Contains([]string{"Content-Length", "Transfer-Encoding", "Connection", "Trailer"}, name) {
			w.Header().Add(name, value)
		}
	case 'C':
		w.Header().Set("Connection", "close")
	case 'S':
		status, _ := strconv.Atoi(text)
		w.WriteHeader(status)
	case 'W':
		return fmt.Sprint(w.Write([]byte(text)))
	case 'B':
		return fmt.Sprint(w.Write(make([]byte, 5000))) // more than either server buffers
	case 'F':
		w.(http.Flusher).Flush()
	case 'T':
		w.(http.Flusher).Flush()
		w.Header().Add(http.TrailerPrefix+name, value)
	case 'P':
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	return ""
}
