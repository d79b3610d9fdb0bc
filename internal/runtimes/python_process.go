package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/api"
)

// pythonProcess is a child of a pythonParent. It outlives a parent that is killed.
type pythonProcess struct {
	channel *channel
	// outputs are our ends of its stdout and stderr.
	outputs []*os.File
	// copying is read-locked by each goroutine that copies an output, and while a load awaits its answer.
	copying sync.RWMutex

	forked      chan error
	pid         int
	reaped      chan struct{}
	status      int
	parentEnded <-chan struct{}

	stopping chan struct{}
	stopOnce sync.Once
	done     chan struct{}
	err      error
}

// pythonNewProcess also returns the child's ends of its channel, stdout and stderr.
func pythonNewProcess(parentEnded <-chan struct{}) (*pythonProcess, []*os.File, error) {
	c, peer, err := newChannel()
	if err != nil {
		return nil, nil, err
	}
	p := &pythonProcess{
		channel:     c,
		forked:      make(chan error, 1),
		reaped:      make(chan struct{}),
		parentEnded: parentEnded,
		stopping:    make(chan struct{}),
		done:        make(chan struct{}),
	}
	theirs := []*os.File{peer}
	for range 2 {
		r, w, err := os.Pipe()
		if err != nil {
			p.closeFiles()
			pythonCloseFiles(theirs)
			return nil, nil, err
		}
		p.outputs, theirs = append(p.outputs, r), append(theirs, w)
	}
	return p, theirs, nil
}

// usable reports whether a spare is alive, and has a parent to report its exit.
func (p *pythonProcess) usable() bool {
	select {
	case <-p.reaped:
		return false
	case <-p.parentEnded:
		return false
	default:
		return true
	}
}

// load stops the process if it fails.
func (p *pythonProcess) load(ctx context.Context, f Function) error {
	for i, w := range []io.Writer{f.Stdout, f.Stderr} {
		p.copying.RLock()
		go func() {
			defer p.copying.RUnlock()
			pythonCopyOutput(w, p.outputs[i])
		}()
	}
	// A child that cannot load exits at once, and its reason must be read before the channel is closed.
	p.copying.RLock()
	err := p.channel.load(ctx, f)
	p.copying.RUnlock()
	if err == nil {
		return nil
	}
	p.Stop()
	if errors.Is(err, errChannelClosed) {
		return api.Errorf(api.ErrorLoadFailed, "the process ended while loading the code: %v", p.err)
	}
	return err
}

// pythonCopyOutput reads on when w fails, since a full pipe would block the function.
func pythonCopyOutput(w io.Writer, r io.Reader) {
	buffer := make([]byte, 4096)
	for {
		n, err := r.Read(buffer)
		if n > 0 && w != nil {
			_, _ = w.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

// supervise waits for a reason to end the process, and then clears up after it.
func (p *pythonProcess) supervise() {
	select {
	case <-p.reaped: // The parent has killed the rest of the group.
	case <-p.channel.closed:
		p.kill()
	case <-p.stopping:
		p.kill()
	}
	select {
	case <-p.reaped:
	case <-p.parentEnded:
	}
	p.err = p.exitError()

	// Collect its last words. A process that left the group may hold the pipes open.
	for _, output := range p.outputs {
		_ = output.SetReadDeadline(time.Now().Add(pythonGrace))
	}
	_ = p.channel.conn.SetReadDeadline(time.Now().Add(pythonGrace))
	p.copying.Lock()
	p.closeFiles()
	p.copying.Unlock()
	close(p.done)
}

func (p *pythonProcess) kill() { _ = syscall.Kill(-p.pid, syscall.SIGKILL) }

// exitError is worded like an exec.ExitError.
func (p *pythonProcess) exitError() error {
	select {
	case <-p.reaped:
	default:
		return errors.New("exit status unknown: the parent interpreter had died")
	}
	if p.status < 0 {
		return fmt.Errorf("signal: %s", syscall.Signal(-p.status))
	}
	return fmt.Errorf("exit status %d", p.status)
}

func (p *pythonProcess) closeFiles() {
	p.channel.close()
	pythonCloseFiles(p.outputs)
}

func pythonCloseFiles(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

func (p *pythonProcess) Serve(conn net.Conn)   { p.channel.serve(conn) }
func (p *pythonProcess) Done() <-chan struct{} { return p.done }
func (p *pythonProcess) PID() int              { return p.pid }

func (p *pythonProcess) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

func (p *pythonProcess) Stop() {
	p.stopOnce.Do(func() { close(p.stopping) })
	<-p.done
}
