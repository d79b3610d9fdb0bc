//go:build cluster && linux

package site

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// Process is a long-lived program whose output goes to a file.
type Process struct {
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// StartProcess runs cmd, such as a `bivy server` from exec.Command or Node.Command, until the
// test ends. If the test fails, it prints the end of the output.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := startProcess(cmd, t.TempDir()+"/output")
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the end of the output of process %d:\n%s", p.PID(), lastLines(p.Log(), 25))
		}
	})
	return p
}

func startProcess(cmd *exec.Cmd, logFile string) (*Process, error) {
	output, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, logFile: logFile, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the outcome is in ProcessState
	}()
	return p, nil
}

// PID is the process's ID, as the tests see it.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns what the process has written.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// Stop sends SIGTERM, and requires a successful exit.
func (p *Process) Stop(t testing.TB) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, await("the process to stop", nil, func() error { return unless(p.Exited(), "it is running") }))
	require.True(t, p.cmd.ProcessState.Success(), "it did not stop cleanly: %s", p.cmd.ProcessState)
}

// await polls check, and gives up early if p, which may be nil, exits.
func await(what string, p *Process, check func() error) error {
	var gone error
	err := poll(func() error {
		if p != nil && p.Exited() {
			gone = fmt.Errorf("%s:\n%s", p.cmd.ProcessState, lastLines(p.Log(), 15))
			return nil
		}
		return check()
	})
	if err = errors.Join(err, gone); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

func poll(check func() error) error {
	for deadline := time.Now().Add(2 * harness.Patience); ; time.Sleep(100 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func command(argv ...string) *exec.Cmd { return exec.Command(argv[0], argv[1:]...) }

// runIP gives ip one command a line. prefix can put it in another namespace.
func runIP(script string, prefix ...string) error {
	cmd := command(append(prefix, "ip", "-batch", "-")...)
	cmd.Stdin = strings.NewReader(script + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", script, err, output)
	}
	return nil
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = line[:min(len(line), 400)]
	}
	return strings.Join(lines, "\n")
}
