package runtimes

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

// channelMaxAnswer bounds a runtime's answer to a load request.
const channelMaxAnswer = 256 << 10

// errChannelClosed means that the runtime went away before it answered.
var errChannelClosed = errors.New("the runtime closed its channel")

// channel is the worker's end of a Unix socket pair that it shares with one
// function's process, which therefore listens on nothing. The exchange is:
//
//	worker:  a channelLoad, as one line of JSON
//	runtime: a channelAnswer, as one line of JSON
//	worker:  per connection, an 8-byte ID with the descriptor attached
//	runtime: that ID, once it has closed the connection
//
// The runtime exits when the channel closes.
type channel struct {
	conn *net.UnixConn
	// closed is closed when a loaded runtime has gone away.
	closed chan struct{}
	// keepSent keeps our copy of a connection open while the runtime has it. macOS may break a
	// socket that is closed before it has been received. Elsewhere each call would wake us for nothing.
	keepSent bool

	mu     sync.Mutex
	lastID uint64
	open   map[uint64]chan struct{}
}

type channelLoad struct {
	FunctionLoadRequest
	Env map[string]string `json:"env,omitempty"`
}

type channelAnswer struct {
	// Error is empty if the code loaded.
	Error string `json:"error"`
}

// newChannel also returns the runtime's end, which the caller passes on and closes.
func newChannel() (*channel, *os.File, error) {
	conn, peer, err := proc.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	return &channel{conn: conn, closed: make(chan struct{}), keepSent: runtime.GOOS == "darwin", open: map[uint64]chan struct{}{}}, peer, nil
}

// load has the runtime load f. It is called once, and after an error the channel is of no use.
func (c *channel) load(ctx context.Context, f Function) error {
	stop := context.AfterFunc(ctx, c.close)
	reader := bufio.NewReaderSize(c.conn, 512)
	var answer channelAnswer
	var line []byte
	err := json.NewEncoder(c.conn).Encode(channelLoad{f.Request, f.Env})
	if err == nil {
		// Nothing follows the answer until a connection is sent, so reading ahead loses nothing.
		line, err = bufio.NewReaderSize(io.LimitReader(reader, channelMaxAnswer), 512).ReadBytes('\n')
	}
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		return errChannelClosed
	}
	if err := json.Unmarshal(line, &answer); err != nil {
		return fmt.Errorf("reading the runtime's answer: %w", err)
	}
	if answer.Error != "" {
		return api.Errorf(api.ErrorLoadFailed, "%s", answer.Error)
	}
	go c.readReports(reader)
	return nil
}

func (c *channel) readReports(reader io.Reader) {
	defer close(c.closed)
	var report [8]byte
	for {
		if _, err := io.ReadFull(reader, report[:]); err != nil {
			return
		}
		if finished := c.forget(binary.BigEndian.Uint64(report[:])); finished != nil {
			close(finished)
		}
	}
}

func (c *channel) forget(id uint64) chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	finished := c.open[id]
	delete(c.open, id)
	return finished
}

// serve implements Process.Serve for a runtime that has loaded.
func (c *channel) serve(conn net.Conn) {
	if socket, ok := conn.(channelSocket); ok {
		c.handOver(socket)
	} else {
		c.relay(conn)
	}
}

type channelSocket interface {
	syscall.Conn
	io.Closer
}

func (c *channel) handOver(socket channelSocket) {
	finished := make(chan struct{})
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.open[id] = finished
	c.mu.Unlock()
	defer c.forget(id)

	err := c.send(id, socket)
	if c.keepSent {
		defer func() { _ = socket.Close() }()
	} else {
		_ = socket.Close()
	}
	if err != nil {
		return
	}
	select {
	case <-finished:
	case <-c.closed:
	}
}

func (c *channel) send(id uint64, socket syscall.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = c.conn.WriteMsgUnix(binary.BigEndian.AppendUint64(nil, id), syscall.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}

// relay serves a connection that has no descriptor to pass, by copying its bytes.
func (c *channel) relay(conn net.Conn) {
	near, far, err := proc.SocketPair()
	if err != nil {
		_ = conn.Close()
		return
	}
	var copies sync.WaitGroup
	copies.Go(func() {
		_, _ = io.Copy(near, conn)
		_ = near.CloseWrite()
	})
	copies.Go(func() {
		_, _ = io.Copy(conn, near)
		_ = conn.Close()
		_ = near.Close()
	})
	c.handOver(far)
	copies.Wait()
}

func (c *channel) close() { _ = c.conn.Close() }
