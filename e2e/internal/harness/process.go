package harness

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// process is a long-lived child whose output goes to a file.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func startProcess(program string, args []string, logFile string) (*process, error) {
	output, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &process{cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = environment(), output, output
	p.cmd.SysProcAttr = endWithTests()

	started := make(chan error)
	go func() {
		defer close(p.exited)
		// Linux sends the parent-death signal when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // the outcome is in ProcessState
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// stop fails unless the signal brings a successful exit.
func (p *process) stop(signal os.Signal) error {
	if p.hasExited() {
		return fmt.Errorf("bivy exited before it was told to: %s", p.cmd.ProcessState)
	}
	if err := p.cmd.Process.Signal(signal); err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.kill()
		return fmt.Errorf("bivy did not exit within %s of the signal %q", Patience, signal)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("bivy did not stop cleanly: %s", p.cmd.ProcessState)
	}
	return nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}
