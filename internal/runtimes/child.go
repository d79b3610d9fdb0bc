package runtimes

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// childPipeCapacity is the most that a pipe holds when its writer has gone.
const childPipeCapacity = 1 << 20

// child is a process in a group of its own. The group ends with the process,
// and on Linux the process ends with the worker.
type child struct {
	pid    int
	exited chan struct{}
	done   chan struct{}
	err    error
}

// startChild starts cmd, whose Stdin must be nil or a file. Its Stdout and
// Stderr may be any writers.
func startChild(cmd *exec.Cmd) (*child, error) {
	var outputs []childOutput
	for _, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		if *stream == nil {
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			closeChildOutputs(outputs)
			return nil, err
		}
		defer func() { _ = w.Close() }()
		outputs = append(outputs, childOutput{from: r, to: *stream})
		*stream = w
	}
	cmd.SysProcAttr = childAttributes()

	c := &child{exited: make(chan struct{}), done: make(chan struct{})}
	started := make(chan error)
	go c.run(cmd, outputs, started)
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

func (c *child) run(cmd *exec.Cmd, outputs []childOutput, started chan<- error) {
	defer close(c.done)
	defer closeChildOutputs(outputs)
	// The parent-death signal is sent when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	c.pid = cmd.Process.Pid
	started <- nil

	var copying sync.WaitGroup
	for _, output := range outputs {
		copying.Go(output.copy)
	}
	if c.err = cmd.Wait(); c.err == nil {
		c.err = errChildFinished
	}
	c.kill()
	close(c.exited)
	for _, output := range outputs {
		_ = output.from.SetReadDeadline(time.Now())
	}
	copying.Wait()
}

// errChildFinished is the Err of a child that exited with status 0.
var errChildFinished = errors.New("exit status 0")

// Done is closed when the process has ended and its output has been delivered.
func (c *child) Done() <-chan struct{} { return c.done }

// Err is nil until Done is closed, and never after.
func (c *child) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// PID is also the ID of the process group.
func (c *child) PID() int { return c.pid }

// Stop kills the process group and waits for Done.
func (c *child) Stop() {
	c.kill()
	<-c.done
}

func (c *child) kill() {
	select {
	case <-c.exited: // The ID may be another process's by now.
	default:
		_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	}
}

type childOutput struct {
	from *os.File
	to   io.Writer
}

// copy runs until the pipe's deadline passes, and then takes only what is
// waiting: a daemon that left the group may hold the pipe open for ever.
func (o childOutput) copy() {
	buffer := make([]byte, 16<<10)
	for {
		n, err := o.from.Read(buffer)
		if err != nil {
			break
		}
		// A failing writer must not block the child.
		_, _ = o.to.Write(buffer[:n])
	}
	raw, err := o.from.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for left := childPipeCapacity; left > 0; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			_, _ = o.to.Write(buffer[:n])
			left -= n
		}
	})
}

func closeChildOutputs(outputs []childOutput) {
	for _, output := range outputs {
		_ = output.from.Close()
	}
}

// childLookPath finds a program as a child with this environment would.
func childLookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(name)
	}
	for _, dir := range filepath.SplitList(searchPath(env)) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// searchPath is the PATH in env or, if env has none, our own.
func searchPath(env []string) string {
	path := os.Getenv("PATH")
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			path = value
		}
	}
	return path
}
