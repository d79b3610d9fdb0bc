package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Terminal runs commands as a reader of the docs types them. Its folder and exported variables last from one to the
// next. Its `bivy dev` takes free ports, which then stand in for the default ones in commands and their output.
type Terminal struct {
	// Cluster is nil before StartDev.
	Cluster *Cluster
	// Bivy is a script that stands for the binary.
	Bivy string

	home, state string
}

// NewTerminal starts in an empty folder.
func NewTerminal(t testing.TB) *Terminal {
	t.Helper()
	built, err := build()
	require.NoError(t, err)
	// t.TempDir's long names would overrun the limit on a Unix socket's path.
	home, err := os.MkdirTemp("", "bivy-")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(home)) })
	WriteFiles(t, home, map[string]string{
		"bin/bivy": fmt.Sprintf(`#!/bin/sh
if [ "$1" = dev ]; then set -- "$@" -api-addr 127.0.0.1:0 -router-addr 127.0.0.1:0 -worker-path %q; fi
exec %q "$@"
`, built.worker, built.bivy),
		// Addresses that lead nowhere keep a command from the developer's own agents.
		"state": fmt.Sprintf(`mkdir -p %[1]q/w && PWD=%[1]q/w
export PATH=%[1]q/bin:"$PATH" no_proxy=127.0.0.1 BIVY_ADDR=none: NOMAD_ADDR=none: CONSUL_HTTP_ADDR=none://none
`, home),
	})
	return &Terminal{Bivy: filepath.Join(home, "bin", "bivy"), home: home, state: filepath.Join(home, "state")}
}

func (s *Terminal) resume() string { return fmt.Sprintf(". %q; cd \"$PWD\" || exit\n", s.state) }

// Dir is the working folder.
func (s *Terminal) Dir(t testing.TB) string {
	t.Helper()
	return strings.TrimSpace(s.Run(t, "pwd -P").Stdout)
}

// Run returns all that a command wrote as Stdout.
func (s *Terminal) Run(t testing.TB, command string) Result {
	t.Helper()
	var there, back []string
	if c := s.Cluster; c != nil {
		there = []string{"http://127.0.0.1:4680", c.APIAddr, "http://127.0.0.1:4688", c.RouterAddr}
		back = []string{there[1], there[0], there[3], there[2]}
	} else {
		require.NotContains(t, command, "127.0.0.1", "bivy dev has not been started")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	// Off a terminal, curl would show a progress meter.
	script := fmt.Sprintf("%scurl() { command curl -qsS \"$@\"; }\nset -e\n%s\nexport -p >%q",
		s.resume(), strings.NewReplacer(there...).Replace(command), s.state)
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Env, cmd.WaitDelay = environment(), 30*time.Second
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = ctx.Err()
	}
	require.NoError(t, errors.Join(err, raceReport(string(output))), "%s\n%s", command, output)
	return Result{Stdout: strings.NewReplacer(back...).Replace(string(output)), Code: cmd.ProcessState.ExitCode()}
}

// Save replaces a file in the working folder in one step, as editors do.
func (s *Terminal) Save(t testing.TB, name, content string) {
	t.Helper()
	WriteFiles(t, s.home, map[string]string{"draft": content})
	require.NoError(t, os.Rename(filepath.Join(s.home, "draft"), filepath.Join(s.Dir(t), name)))
}

// StartDev runs, until the test ends, a command that execs `bivy dev` with the default data folder.
func (s *Terminal) StartDev(t testing.TB, command string) {
	t.Helper()
	require.Nil(t, s.Cluster, "bivy dev runs already")
	c := &Cluster{DataDir: filepath.Join(s.Dir(t), ".bivy"), logFile: filepath.Join(s.home, "dev.log")}
	c.showLogOnFailure(t)
	t.Cleanup(func() { c.Stop(t) })
	var err error
	c.server, err = startProcess("bash", []string{"-c", s.resume() + "unset NOMAD_ADDR CONSUL_HTTP_ADDR\n" + command}, c.logFile)
	require.NoError(t, err)
	Eventually(t, "bivy dev is ready", func() error {
		require.False(t, c.server.hasExited(), "bivy dev exited")
		return c.readEnv()
	})
	s.Cluster = c
	require.Zero(t, s.Run(t, "export BIVY_ADDR="+c.APIAddr).Code)
}
