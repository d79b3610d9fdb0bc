package runtimes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

// pythonGrace bounds waits for a process that has been told to end, and for its output.
const pythonGrace = 2 * time.Second

var errPythonParentEnded = errors.New("python3 ended")

// pythonParent is the interpreter that functions are forked from. A request to
// it is one byte with three descriptors: the child's channel, stdout and stderr.
type pythonParent struct {
	cmd     *exec.Cmd
	control *net.UnixConn
	output  pythonTail
	// pending holds the child whose fork has been asked for and not yet reported.
	pending chan *pythonProcess
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

// pythonReport is a line from the parent: a fork, a failed fork or an exit.
type pythonReport struct {
	PID   int    `json:"pid"`
	Error string `json:"error"`
	// Exit is the status, or minus the signal.
	Exit *int `json:"exit"`
}

// pythonStartParent starts a parent that lives until ctx ends. The caller must call run.
func pythonStartParent(ctx context.Context, interpreter, script string, env []string) (*pythonParent, error) {
	control, peer, err := proc.SocketPair()
	if err != nil {
		return nil, err
	}
	defer func() { _ = peer.Close() }()
	cmd := exec.CommandContext(ctx, interpreter, script)
	p := &pythonParent{cmd: cmd, control: control, pending: make(chan *pythonProcess, 1), ended: make(chan struct{})}
	cmd.Dir = filepath.Dir(script)
	// Never nil, which would pass on the worker's own environment.
	cmd.Env = append([]string{}, env...)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.ExtraFiles = []*os.File{peer}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// At the end of its input, the parent ends its children and exits.
	cmd.Cancel = control.CloseWrite
	cmd.WaitDelay = pythonGrace
	if err := cmd.Start(); err != nil {
		_ = control.Close()
		return nil, fmt.Errorf("starting %s: %w", interpreter, err)
	}
	return p, nil
}

// run passes on the parent's reports until it has ended.
func (p *pythonParent) run() {
	children := map[int]*pythonProcess{}
	reports := json.NewDecoder(p.control)
	for {
		var report pythonReport
		if reports.Decode(&report) != nil {
			break
		}
		if report.Exit != nil {
			if child := children[report.PID]; child != nil {
				delete(children, report.PID)
				child.status = *report.Exit
				close(child.reaped)
			}
			continue
		}
		child := <-p.pending
		if report.Error != "" {
			child.forked <- fmt.Errorf("forking python3: %s", report.Error)
			continue
		}
		child.pid = report.PID
		children[report.PID] = child
		child.forked <- nil
	}
	_ = p.control.Close()
	_ = p.cmd.Wait()
	p.err = fmt.Errorf("%w (%s)", errPythonParentEnded, p.cmd.ProcessState)
	if output := bytes.TrimSpace(p.output.kept); len(output) > 0 {
		p.err = fmt.Errorf("%w: %s", p.err, output)
	}
	close(p.ended)
}

// fork returns a child that awaits its load request. A warm one rehearses a call meanwhile.
func (p *pythonParent) fork(ctx context.Context, warm bool) (*pythonProcess, error) {
	child, theirs, err := pythonNewProcess(p.ended)
	if err != nil {
		return nil, err
	}
	select {
	case p.pending <- child:
		err = p.requestFork(ctx, child, theirs, warm)
	case <-p.ended:
		err = p.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	pythonCloseFiles(theirs)
	if err != nil {
		// A child that is forked after all finds its channel closed, and exits.
		child.closeFiles()
		return nil, err
	}
	go child.supervise()
	return child, nil
}

func (p *pythonParent) requestFork(ctx context.Context, child *pythonProcess, files []*os.File, warm bool) error {
	request := []byte{'c'}
	if warm {
		request[0] = 'w'
	}
	rights := syscall.UnixRights(int(files[0].Fd()), int(files[1].Fd()), int(files[2].Fd()))
	if _, _, err := p.control.WriteMsgUnix(request, rights, nil); err != nil {
		// Requests and reports are matched by their order, so this parent is of no more use.
		_ = p.control.Close()
	}
	select {
	case err := <-child.forked:
		return err
	case <-p.ended:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pythonTail keeps the end of the parent's output, to explain its death.
type pythonTail struct{ kept []byte }

func (t *pythonTail) Write(b []byte) (int, error) {
	const limit = 4096
	t.kept = append(t.kept, b...)
	t.kept = t.kept[max(0, len(t.kept)-limit):]
	return len(b), nil
}
