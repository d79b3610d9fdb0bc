package devcluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

var errPortTaken = errors.New("a port was taken")

// agent is one Nomad or Consul process.
type agent struct {
	process    *os.Process
	exited     chan struct{}
	expectExit atomic.Bool
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%[1]s is not on PATH. `bivy dev` starts it for you, but needs the program, which is one file: "+
			"download it from https://developer.hashicorp.com/%[1]s/install and put it in a folder on your PATH "+
			"(if you have Bivy's source, `make tools` puts it in .tools/bin)", name)
	}
	return path, nil
}

// launch runs `program agent` with the data in NAME/, the configuration in NAME.hcl and the output in NAME.log.
func (s *supervisor) launch(name, program, configFlag, config string) error {
	configFile, logFile := s.path(name+".hcl"), s.path(name+".log")
	if err := os.WriteFile(configFile, []byte(config), 0o600); err != nil {
		return err
	}
	// Gossip remembers addresses, which may be another cluster's by now.
	for _, gossip := range []string{s.path(name, "serf"), s.path(name, "server", "serf")} {
		if err := os.RemoveAll(gossip); err != nil {
			return err
		}
	}
	output, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()

	cmd := exec.Command(program, "agent", configFlag, configFile, "-data-dir", s.path(name))
	cmd.Dir = s.path()
	cmd.Env = agentEnvironment(s.dir)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = agentAttributes()

	a := &agent{exited: make(chan struct{})}
	started, died := make(chan error), s.died
	go func() {
		defer close(a.exited)
		// Linux sends the parent-death signal when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // ProcessState says the same, for a clean exit too
		if !a.expectExit.Load() {
			select {
			case died <- exitError(name, cmd.ProcessState, logFile):
			default:
			}
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	a.process = cmd.Process
	s.agents = append(s.agents, a)
	return nil
}

// kill loses nothing: both servers sync a write to disk before they acknowledge it.
func (a *agent) kill() {
	_ = a.process.Kill() // fails only if it has exited
	<-a.exited
}

// agentEnvironment leaves out the settings and tokens of the user's real cluster, which tasks would inherit.
func agentEnvironment(dir string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "NOMAD_") || strings.HasPrefix(entry, "CONSUL_") || strings.HasPrefix(entry, "VAULT_")
	})
	return append(env, "CHECKPOINT_DISABLE=1", "TMPDIR="+tempDir(dir), marker(dir))
}

func exitError(name string, state *os.ProcessState, logFile string) error {
	end := readEnd(logFile, 2048)
	err := fmt.Errorf("%s exited (%s); the end of %s:\n%s", name, state, logFile, end)
	// An agent tells the cause only in its log.
	if strings.Contains(end, "address already in use") {
		return fmt.Errorf("%w: %w", errPortTaken, err)
	}
	return err
}

func readEnd(file string, size int64) string {
	f, err := os.Open(file)
	if err != nil {
		return err.Error()
	}
	defer f.Close()
	_, _ = f.Seek(-size, io.SeekEnd) // a shorter file is read from its start
	end, err := io.ReadAll(f)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(end))
}
