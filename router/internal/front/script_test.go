package front

import (
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bivyfn/bivy/internal/stall"
)

// scriptedConn is a connection whose reads are given beforehand, so that a test decides where each one ends.
type scriptedConn struct {
	mu     sync.Mutex
	reads  []string
	output strings.Builder
	closed chan struct{}
	once   sync.Once
}

func (c *scriptedConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.reads) > 0 && c.reads[0] == "" {
		c.reads = c.reads[1:]
	}
	if len(c.reads) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.reads[0])
	c.reads[0] = c.reads[0][n:]
	return n, nil
}

func (c *scriptedConn) Write(p []byte) (int, error) { return c.output.Write(p) }

func (c *scriptedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return nil
}

func (c *scriptedConn) CloseWrite() error              { return c.Close() }
func (*scriptedConn) LocalAddr() net.Addr              { return &net.TCPAddr{Port: 1} }
func (*scriptedConn) RemoteAddr() net.Addr             { return &net.TCPAddr{Port: 2} }
func (*scriptedConn) SetDeadline(time.Time) error      { return nil }
func (*scriptedConn) SetReadDeadline(time.Time) error  { return nil }
func (*scriptedConn) SetWriteDeadline(time.Time) error { return nil }

// scriptedServer serves one scriptedConn at a time. It is its own listener.
type scriptedServer struct {
	conns   chan net.Conn
	done    <-chan struct{}
	handler http.HandlerFunc
}

// startBoth returns this package's server, and net/http's to compare it with.
func startBoth(f *testing.F) (ours, reference *scriptedServer) {
	var running sync.WaitGroup
	f.Cleanup(running.Wait)
	ours = &scriptedServer{conns: make(chan net.Conn), done: f.Context().Done()}
	reference = &scriptedServer{conns: make(chan net.Conn), done: f.Context().Done()}
	ctx := f.Context()
	// Each may see its listener close before it sees ctx end.
	running.Go(func() { _ = Serve(ctx, ours.config(), ours) })
	running.Go(func() { _ = reference.config().Serve(reference) })
	return ours, reference
}

func (s *scriptedServer) config() *http.Server {
	return &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handler(w, r) }),
		ReadHeaderTimeout: testTimeout, IdleTimeout: testTimeout, ErrorLog: log.New(io.Discard, "", 0),
	}
}

// run returns all that the server wrote before it closed the connection.
func (s *scriptedServer) run(reads []string, handler http.HandlerFunc) string {
	c := &scriptedConn{reads: reads, closed: make(chan struct{})}
	s.handler = handler
	s.conns <- &stall.Conn{Socket: c}
	<-c.closed
	return c.output.String()
}

func (s *scriptedServer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.done:
		return nil, net.ErrClosed
	}
}

func (*scriptedServer) Close() error   { return nil }
func (*scriptedServer) Addr() net.Addr { return &net.TCPAddr{Port: 1} }
