package runtimes

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

// nodeMessage is a line on Node's IPC channel. Node keeps a message whose Cmd
// starts with NODE_ from the "message" listeners of users' code.
type nodeMessage struct {
	Cmd string `json:"cmd"`
	// ID names a connection.
	ID      uint64               `json:"id,omitempty"`
	Request *FunctionLoadRequest `json:"request,omitempty"`
	Env     map[string]string    `json:"env,omitempty"`
	Error   string               `json:"error,omitempty"`
	// Type and Msg are Node's own envelope for a message with a descriptor.
	Type string       `json:"type,omitempty"`
	Msg  *nodeMessage `json:"msg,omitempty"`
}

// nodeProcess is a running node/main.js.
type nodeProcess struct {
	*child
	dir            string
	log            hclog.Logger
	channel        *net.UnixConn
	stdout, stderr earlyOutput

	// ready is told once the process listens. Node drops a message that comes earlier, as during an --import.
	ready chan struct{}
	// loaded takes the outcome of a load: empty, or the error.
	loaded chan string
	// handing is held from sending a descriptor until received says whether
	// it arrived. Node's protocol allows one in flight.
	handing  sync.Mutex
	received chan bool

	mu     sync.Mutex
	lastID uint64
	open   map[uint64]chan struct{}
}

// startNodeProcess runs the runtime that is in dir. workDir may be empty.
func startNodeProcess(node, dir, workDir string, config Config) (*nodeProcess, error) {
	channel, theirs, err := proc.SocketPair()
	if err != nil {
		return nil, err
	}
	defer func() { _ = theirs.Close() }()
	p := &nodeProcess{
		dir: dir, log: config.Logger, channel: channel, ready: make(chan struct{}, 1),
		loaded: make(chan string, 1), received: make(chan bool, 1), open: map[uint64]chan struct{}{},
	}
	cmd := exec.Command(node, filepath.Join(dir, "main.js"))
	cmd.Env = append(slices.Clone(config.Env), "NODE_CHANNEL_FD=3", "NODE_CHANNEL_SERIALIZATION_MODE=json")
	cmd.Dir, cmd.ExtraFiles = workDir, []*os.File{theirs}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if p.child, err = startChild(cmd); err != nil {
		_ = channel.Close()
		return nil, err
	}
	go p.listen()
	return p, nil
}

// listen reads the channel until it ends. A process without one is of no use.
func (p *nodeProcess) listen() {
	defer func() { _ = p.channel.Close() }()
	defer p.kill()
	lines := bufio.NewScanner(p.channel)
	for lines.Scan() {
		var m nodeMessage
		if json.Unmarshal(lines.Bytes(), &m) != nil {
			return
		}
		switch m.Cmd {
		case "ready":
			select {
			case p.ready <- struct{}{}:
			default:
			}
		case "loaded":
			select {
			case p.loaded <- m.Error:
			default:
			}
		case "NODE_HANDLE_ACK", "NODE_HANDLE_NACK":
			select {
			case p.received <- m.Cmd == "NODE_HANDLE_ACK":
			default:
			}
		case "closed":
			p.release(m.ID)
		}
	}
}

// awaitReady also returns if the process has ended, which a load then explains.
func (p *nodeProcess) awaitReady(ctx context.Context) {
	select {
	case <-p.ready:
	case <-p.Done():
	case <-ctx.Done():
	}
}

func (p *nodeProcess) load(ctx context.Context, f Function) error {
	// Node names files by their real paths.
	path, err := filepath.Abs(f.Request.FilePath)
	if err == nil {
		f.Request.FilePath, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return api.Errorf(api.ErrorLoadFailed, "the package cannot be read: %v", err)
	}
	p.stdout.direct(f.Stdout)
	p.stderr.direct(f.Stderr)
	line, err := json.Marshal(nodeMessage{Cmd: "NODE_BIVY_LOAD", Request: &f.Request, Env: f.Env})
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, p.kill)
	if _, err := p.channel.Write(append(line, '\n')); err != nil {
		p.kill()
	}
	var failure string
	select {
	case failure = <-p.loaded:
	case <-p.Done():
		failure = fmt.Sprintf("%s\nnode ended while it loaded the code: %v", p.stderr.recent(), p.Err())
	}
	if !stop() {
		return ctx.Err()
	}
	if failure != "" {
		return api.Errorf(api.ErrorLoadFailed, "%s", nodeTidyError(failure, f.Request.FilePath, p.dir))
	}
	return nil
}

// Serve implements Process.
func (p *nodeProcess) Serve(conn net.Conn) {
	closed := make(chan struct{})
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.open[id] = closed
	p.mu.Unlock()
	defer p.release(id)

	err := p.handOver(id, conn)
	_ = conn.Close()
	if err != nil {
		if p.log != nil {
			p.log.Warn("could not give a connection to node", "pid", p.PID(), "error", err)
		}
		return
	}
	select {
	case <-closed:
	case <-p.Done():
	}
}

func (p *nodeProcess) release(id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if closed, ok := p.open[id]; ok {
		close(closed)
		delete(p.open, id)
	}
}

func (p *nodeProcess) handOver(id uint64, conn net.Conn) error {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return fmt.Errorf("a %T has no descriptor", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	line, err := json.Marshal(nodeMessage{Cmd: "NODE_HANDLE", Type: "net.Native", Msg: &nodeMessage{Cmd: "NODE_BIVY_SERVE", ID: id}})
	if err != nil {
		return err
	}
	p.handing.Lock()
	defer p.handing.Unlock()
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = p.channel.WriteMsgUnix(append(line, '\n'), syscall.UnixRights(int(fd)), nil)
	})
	if err := errors.Join(err, sendErr); err != nil {
		return err
	}
	select {
	case ok := <-p.received:
		if !ok {
			return errors.New("node has too many open files")
		}
		return nil
	case <-p.Done():
		return io.ErrClosedPipe
	}
}
