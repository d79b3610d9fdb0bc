package proc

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
	"time"

	"github.com/bivyfn/bivy/api"
)

const (
	// maxAnswer bounds a runtime's answer to a load request.
	maxAnswer = 256 << 10
	// answerGrace bounds the wait for the answer of a process that has ended, as one of its children may hold the channel open.
	answerGrace = 5 * time.Second
)

var errNoAnswer = errors.New("the runtime closed its channel")

// Channel is the worker's end of a Unix socket pair that it shares with one
// function's process, which therefore listens on nothing. The exchange is:
//
//	worker:  a load request, as one line of JSON
//	runtime: one line of JSON, whose "error" is empty or absent if the code loaded
//	worker:  per connection, an 8-byte ID with the descriptor attached
//	runtime: that ID, once it has closed the connection
//
// The runtime exits when the channel closes. Stored Go packages have their
// side compiled in, so this exchange can be added to but not changed.
type Channel struct {
	// KeepSent keeps our copy of a connection open while the runtime has it. macOS may break a
	// socket that is closed before it has been received. Elsewhere each call would wake us for nothing.
	KeepSent bool

	conn *net.UnixConn
	// loading is held while a load awaits its answer.
	loading   sync.Mutex
	lost      chan struct{}
	handovers Handovers
}

// NewChannel also returns the runtime's end, which the caller passes on and closes.
func NewChannel() (*Channel, *os.File, error) {
	conn, peer, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	return &Channel{conn: conn, lost: make(chan struct{}), KeepSent: runtime.GOOS == "darwin"}, peer, nil
}

// Load sends p its one load request, and stops p if that fails. If p ends with no answer, the error begins with died.
func (c *Channel) Load(ctx context.Context, p Process, request any, died string) error {
	err := c.exchange(ctx, request)
	if err == nil {
		go c.readReports()
		return nil
	}
	if p.Stop(); errors.Is(err, errNoAnswer) {
		return api.Errorf(api.ErrorLoadFailed, "%s: %v", died, p.Err())
	}
	return err
}

func (c *Channel) exchange(ctx context.Context, request any) error {
	c.loading.Lock()
	defer c.loading.Unlock()
	stop := context.AfterFunc(ctx, func() { _ = c.conn.Close() })
	var line []byte
	err := json.NewEncoder(c.conn).Encode(request)
	if err == nil {
		// Nothing follows the answer until a connection is sent, so reading ahead loses nothing.
		line, err = bufio.NewReaderSize(io.LimitReader(c.conn, maxAnswer), 512).ReadBytes('\n')
	}
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		return errNoAnswer
	}
	var answer struct {
		Error string `json:"error"`
	}
	if err := json.Unmarshal(line, &answer); err != nil {
		return fmt.Errorf("reading the runtime's answer: %w", err)
	}
	if answer.Error != "" {
		return api.Errorf(api.ErrorLoadFailed, "%s", answer.Error)
	}
	return nil
}

func (c *Channel) readReports() {
	defer close(c.lost)
	reader := bufio.NewReaderSize(c.conn, 512)
	var report [8]byte
	for {
		if _, err := io.ReadFull(reader, report[:]); err != nil {
			return
		}
		c.handovers.End(binary.BigEndian.Uint64(report[:]))
	}
}

// Serve gives a socket to a runtime that has loaded, and returns when the runtime has finished with it.
func (c *Channel) Serve(conn net.Conn) {
	id, ended := c.handovers.Begin()
	defer c.handovers.End(id)
	err := SendConn(c.conn, binary.BigEndian.AppendUint64(nil, id), conn)
	if c.KeepSent {
		defer conn.Close()
	} else {
		_ = conn.Close()
	}
	if err != nil {
		return
	}
	select {
	case <-ended:
	case <-c.lost:
	}
}

// Lost is closed when a loaded runtime has gone away.
func (c *Channel) Lost() <-chan struct{} { return c.lost }

// Close is for when the process has ended. A runtime that refuses a load exits at once, so Load first gets to read its reason.
func (c *Channel) Close() error {
	_ = c.conn.SetDeadline(time.Now().Add(answerGrace))
	c.loading.Lock()
	defer c.loading.Unlock()
	return c.conn.Close()
}
