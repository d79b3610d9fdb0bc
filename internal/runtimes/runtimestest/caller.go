package runtimestest

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes"
)

// Caller is the router's end of a connection.
type Caller struct {
	net.Conn
	Reader *bufio.Reader
	// Served is closed when Serve has returned.
	Served chan struct{}
	t      testing.TB
}

// ConnPair returns both ends of a TCP connection, which lasts until the test ends.
func ConnPair(t testing.TB) (near, far *net.TCPConn) {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer l.Close()
	near, err = net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	t.Cleanup(func() { _ = near.Close() })
	require.NoError(t, near.SetDeadline(time.Now().Add(Timeout)))
	far, err = l.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _ = far.Close() })
	return near, far
}

// Dial gives p a new connection.
func Dial(t testing.TB, p runtimes.Process) *Caller {
	t.Helper()
	near, far := ConnPair(t)
	c := &Caller{Conn: near, t: t, Reader: bufio.NewReader(near), Served: make(chan struct{})}
	go func() {
		defer close(c.Served)
		p.Serve(far)
	}()
	return c
}

// Send writes raw text.
func (c *Caller) Send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	require.NoError(c.t, err)
}

// Response reads the head of a response.
func (c *Caller) Response() *http.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.Reader, nil)
	require.NoError(c.t, err)
	return response
}

// Expect reads want from body, and no more.
func (c *Caller) Expect(body io.Reader, want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(body, got)
	require.NoError(c.t, err)
	require.Equal(c.t, want, string(got))
}

// Call sends a POST, with headers as whole lines, and returns the response and its body.
func (c *Caller) Call(target, body string, headers ...string) (*http.Response, string) {
	c.t.Helper()
	var sending sync.WaitGroup
	sending.Go(func() { _, _ = io.WriteString(c, post(target, body, headers...)) })
	defer sending.Wait()
	response := c.Response()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return response, string(text)
}

func post(target, body string, headers ...string) string {
	headers = append(slices.Clip(headers), "Host: test", "Content-Length: "+strconv.Itoa(len(body)))
	return "POST " + target + " HTTP/1.1\r\n" + strings.Join(headers, "\r\n") + "\r\n\r\n" + body
}

// RequireCallerIsKnown sends calls as the router does from behind a proxy. It wants the answer "CLIENT SCHEME HOST USERID|FILE_NAME".
func RequireCallerIsKnown(t *testing.T, p runtimes.Process) {
	t.Helper()
	c := Dial(t, p)
	_, body := c.Call("/", "", "X-Forwarded-For: 2001:db8::7, 10.0.0.1", "X-Forwarded-Proto: https", "X-Forwarded-Host: shop.example",
		"X-Fission-Params-userId: 文", "X-Fission-Params-file_name: %20a+b&%0A%0A",
		"X-Fission-Route-Params: userId=%E6%96%87&file_name=+a%2Bb%26%0A%250A")
	assert.Equal(t, "2001:db8::7 https shop.example 文| a+b&\n%0A", body)
	_, body = c.Call("/", "", "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: http")
	assert.Equal(t, "192.0.2.1 http test |", body)
}
