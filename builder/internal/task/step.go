package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/runtimes"
	"github.com/bivyfn/bivy/internal/runtimes/registry"
)

const (
	// stepVariable holds the step, for the process that runs it.
	stepVariable = "BIVY_BUILD_STEP"
	// resultFD is where that process writes how the step went.
	resultFD = 3
	// stopGrace is how long a step gets to end processes that are outside its group.
	stopGrace = 2 * time.Second
)

// step is the part of a build that runs users' code. It runs under a second
// bivy process that leads a process group, so that whichever of the two dies,
// the other ends all that the build started.
type step struct {
	Command, Language     string
	Source, Deploy, Cache string
}

type result struct{ Failure string }

// supervise runs the step, with its stdout and stderr in one stream.
func (s step) supervise(ctx context.Context, env []string, output io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	results, resultEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer results.Close()
	defer resultEnd.Close()
	encoded, _ := json.Marshal(s) // strings always encode
	cmd := exec.CommandContext(ctx, self, nomadjob.BuildCommand)
	cmd.Dir, cmd.Env = s.Source, append(env, stepVariable+"="+string(encoded))
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, []*os.File{resultEnd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel, cmd.WaitDelay = stdin.Close, 2*stopGrace
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the build: %w", err)
	}
	_ = resultEnd.Close() // so that the read ends with the process
	var r result
	readErr := json.NewDecoder(results).Decode(&r)
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group may be empty already
	ended := cmd.Wait()
	switch {
	case readErr != nil:
		return explainExit(cmp.Or(ended, readErr))
	case r.Failure != "":
		return errors.New(r.Failure)
	}
	return nil
}

// runAsStep is the process that supervise starts. It ends by killing its own group.
func runAsStep(ctx context.Context) error {
	var s step
	if err := cmp.Or(json.Unmarshal([]byte(os.Getenv(stepVariable)), &s), os.Unsetenv(stepVariable)); err != nil {
		return err
	}
	syscall.CloseOnExec(resultFD)
	killGroup := func() { _ = syscall.Kill(-os.Getpid(), syscall.SIGKILL) } // there is no one left to tell
	defer killGroup()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends when the task closes it, or dies
		cancel()
		time.AfterFunc(stopGrace, killGroup)
	}()
	var r result
	if err := s.run(ctx); err != nil {
		r.Failure = api.AsError(err).Message
	}
	return json.NewEncoder(os.NewFile(resultFD, "result")).Encode(r)
}

func (s step) run(ctx context.Context) error {
	if s.Command != "" {
		return runCommand(ctx, s.Command, s.Source, os.Stdout)
	}
	return registry.Build(ctx, s.Language, runtimes.BuildConfig{
		Source: s.Source, Deploy: s.Deploy, Cache: s.Cache, Env: os.Environ(), Output: os.Stdout,
	})
}
