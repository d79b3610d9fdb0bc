package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// handshakeRecord is the first byte that a TLS client sends. No HTTP request starts with it.
	handshakeRecord  = 0x16
	firstByteTimeout = 10 * time.Second
	// maxUnsorted is high, so that silent connections do not keep other servers out.
	maxUnsorted = 1 << 16
)

var acceptRetry = blocking.Backoff{First: 5 * time.Millisecond, Max: 50 * time.Millisecond}

// Sorter looks at a new connection, and must bound its own reads. It returns the connection
// for Accept to return, or nil if it has kept it for itself. An error closes the connection.
type Sorter func(net.Conn) (net.Conn, error)

type sorted struct {
	net.Listener
	life     context.Context
	end      context.CancelFunc
	accepted chan net.Conn
	tasks    sync.WaitGroup
}

// Sort lets one port speak several protocols. It calls sort for each connection in a goroutine
// of its own, so that a silent one holds up no other, and for at most limit connections at once.
func Sort(inner net.Listener, limit int, log hclog.Logger, sort Sorter) net.Listener {
	l := &sorted{Listener: inner, accepted: make(chan net.Conn)}
	l.life, l.end = context.WithCancel(context.Background())
	l.tasks.Go(func() {
		defer l.end()
		sorting := make(chan struct{}, limit)
		for {
			socket, err := l.next(log)
			if err != nil {
				return
			}
			sorting <- struct{}{}
			l.tasks.Go(func() {
				defer func() { <-sorting }()
				l.pass(socket, sort)
			})
		}
	})
	return l
}

// next outlasts failures such as a lack of descriptors.
func (l *sorted) next(log hclog.Logger) (socket net.Conn, err error) {
	err = acceptRetry.Do(l.life, func() (err error) {
		if socket, err = l.Listener.Accept(); errors.Is(err, net.ErrClosed) {
			return blocking.Permanent(err)
		}
		return err
	}, func(err error) { log.Warn("cannot accept a connection", "error", err) })
	return socket, err
}

func (l *sorted) pass(socket net.Conn, sort Sorter) {
	keep := context.AfterFunc(l.life, func() { _ = socket.Close() })
	conn, err := sort(socket)
	if !keep() || err != nil {
		_ = socket.Close()
	} else if conn != nil {
		select {
		case l.accepted <- conn:
		case <-l.life.Done():
			_ = socket.Close()
		}
	}
}

func (l *sorted) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

// Close also closes the connections that are still being sorted.
func (l *sorted) Close() error {
	l.end()
	defer l.tasks.Wait()
	return l.Listener.Close()
}

// OptionalTLS is like tls.NewListener, but also takes plain connections.
func OptionalTLS(inner net.Listener, config *tls.Config, log hclog.Logger) net.Listener {
	return Sort(inner, maxUnsorted, log, func(conn net.Conn) (net.Conn, error) {
		secure, err := StartsTLS(conn)
		if secure {
			conn = tls.Server(conn, config)
		}
		return conn, err
	})
}

// StartsTLS waits for a TCP connection's first byte, and leaves it unread.
func StartsTLS(conn net.Conn) (bool, error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false, errors.New("the connection is not a socket")
	}
	raw, err := socket.SyscallConn()
	if err == nil {
		err = conn.SetReadDeadline(time.Now().Add(firstByteTimeout))
	}
	if err != nil {
		return false, err
	}
	var first [1]byte
	var n int
	var peekErr error
	err = raw.Read(func(fd uintptr) bool {
		n, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(peekErr, syscall.EAGAIN)
	})
	if err = cmp.Or(err, peekErr); err == nil && n == 0 {
		err = io.EOF
	}
	return first[0] == handshakeRecord, cmp.Or(err, conn.SetReadDeadline(time.Time{}))
}
