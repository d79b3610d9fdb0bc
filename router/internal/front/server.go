// Package front serves plain HTTP/1.1 requests at less cost than net/http, and
// leaves everything else to net/http.
//
// It reuses one request and one writer for a whole connection, and does not start a goroutine
// for each request. With it the router serves 26% more warm calls to a Go function, as
// `make bench BENCH=FastPath` measures. Delete it if that falls under 15%.
//
// A request is plain if it arrives on a TCP connection whole, alone and in one
// read, and nothing in it bears on framing but one Content-Length. At the first
// request that is not, the connection passes to net/http for good, with all its
// unanswered bytes. So this package never refuses a request or interprets a doubtful one.
//
// The fuzz tests compare it with net/http's server. A handler sees only these differences on a plain request:
//   - The request, its header map, its body and the writer are reused once it returns.
//   - The context ends when the caller leaves, but not when the handler returns.
//   - No Content-Type is guessed, and a body with no Content-Length is always chunked.
//   - Trailers need http.TrailerPrefix and an earlier Flush.
//   - Its Transfer-Encoding is ignored, as are an invalid Content-Length and any Connection but "close".
//   - It cannot hijack. A request with an Upgrade header is not plain.
package front

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bivyfn/bivy/internal/stall"
)

// closeGrace is the least time that a stopping server gives a connection after the last handler.
const closeGrace = 5 * time.Second

// Serve answers requests on l, and closes it. When ctx ends it finishes the
// requests in flight, and then returns nil. The handler must bound its own time.
//
// Plain requests follow the Handler, ReadHeaderTimeout, IdleTimeout and ErrorLog
// of config, and none of its other fields. Both timeouts must be set. Serve takes config over.
func Serve(ctx context.Context, config *http.Server, l net.Listener) error {
	s := &server{Listener: l, config: config, handler: config.Handler, conns: map[*conn]struct{}{}, passed: make(chan accepted)}
	s.stopping, s.stop = context.WithCancel(context.Background())
	config.Handler = s
	s.running.Go(s.acceptPlain)
	defer s.running.Wait()

	ended := make(chan error, 1)
	go func() { ended <- config.Serve(s) }()
	select {
	case err := <-ended:
		return errors.Join(err, config.Close())
	case <-ctx.Done():
		err := s.shutDown(context.WithoutCancel(ctx))
		<-ended
		return err
	}
}

// shutDown cuts the connections that stay open with no handler running.
// In places net/http reads the rest of a request by itself, with no deadline.
func (s *server) shutDown(ctx context.Context) error {
	for {
		finished, idle := s.finished.Load(), s.handling.Load() == 0
		round, cancel := context.WithTimeout(ctx, closeGrace)
		err := s.config.Shutdown(round)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if idle && s.handling.Load() == 0 && s.finished.Load() == finished {
			return s.config.Close()
		}
	}
}

// ServeHTTP counts the requests that net/http serves.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.handling.Add(1)
	defer s.handling.Add(-1)
	defer s.finished.Add(1)
	s.handler.ServeHTTP(w, r)
}

// server is the listener that net/http sees. It yields the connections that are not plain.
type server struct {
	net.Listener
	config   *http.Server
	handler  http.Handler
	passed   chan accepted
	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup

	handling, finished atomic.Int64

	mu    sync.Mutex
	conns map[*conn]struct{}
}

type accepted struct {
	conn net.Conn
	err  error
}

func (s *server) Accept() (net.Conn, error) {
	select {
	case a := <-s.passed:
		return a.conn, a.err
	case <-s.stopping.Done():
		return nil, net.ErrClosed
	}
}

// Close also ends the idle plain connections. The others end after their reply.
func (s *server) Close() error {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.closeIfIdle()
	}
	return s.Listener.Close()
}

func (s *server) acceptPlain() {
	for s.stopping.Err() == nil {
		socket, err := s.Listener.Accept()
		switch socket.(type) {
		case *net.TCPConn, *stall.Conn:
			s.running.Go(func() { s.serve(socket.(stall.Socket)) })
		default:
			// An error too: net/http knows which to retry, and how soon.
			s.pass(accepted{socket, err})
		}
	}
}

func (s *server) serve(socket stall.Socket) {
	c := newConn(s, socket)
	s.mu.Lock()
	s.conns[c] = struct{}{}
	s.mu.Unlock()
	unanswered := c.serve()
	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
	if unanswered == nil {
		_ = socket.Close() // nobody is left to tell
		return
	}
	s.pass(accepted{conn: &replayed{socket, unanswered}})
}

func (s *server) pass(a accepted) {
	select {
	case s.passed <- a:
	case <-s.stopping.Done():
		if a.conn != nil {
			_ = a.conn.Close()
		}
	}
}

func (s *server) logf(format string, args ...any) {
	logger := s.config.ErrorLog
	if logger == nil {
		logger = log.Default()
	}
	logger.Printf(format, args...)
}

// replayed is a connection whose first bytes have been read already.
type replayed struct {
	stall.Socket
	first []byte
}

func (r *replayed) Read(p []byte) (int, error) {
	if len(r.first) == 0 {
		r.first = nil
		return r.Socket.Read(p)
	}
	n := copy(p, r.first)
	r.first = r.first[n:]
	return n, nil
}
