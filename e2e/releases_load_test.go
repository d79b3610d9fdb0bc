package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

const (
	steadyURLVariable   = "BIVY_E2E_STEADY_URL"
	steadyPhaseVariable = "BIVY_E2E_STEADY_PHASE"
)

// steadyCall is one call, with the test's phase just before and just after it.
type steadyCall struct {
	Before, After int
	Answer        string
}

// The test binary doubles as the load generator.
func init() {
	if url := os.Getenv(steadyURLVariable); url != "" {
		callSteadily(url, os.Getenv(steadyPhaseVariable))
		os.Exit(0)
	}
}

// callSteadily prints a line for each call, until stdin ends.
func callSteadily(url, phaseFile string) {
	phase := func() int {
		text, _ := os.ReadFile(phaseFile)
		n, err := strconv.Atoi(string(text))
		if err != nil {
			panic(err)
		}
		return n
	}
	stop := make(chan struct{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for {
				call := steadyCall{Before: phase()}
				got, err := (&harness.Cluster{RouterAddr: url}).Send(http.MethodPost, "", "", nil)
				if call.After, call.Answer = phase(), got.Body; err != nil || got.Status != http.StatusOK {
					call.Answer = fmt.Sprintf("failed: %d %s %v", got.Status, got.Body, err)
				}
				line, _ := json.Marshal(call)
				fmt.Println(string(line))
				select {
				case <-stop:
					return
				case <-time.After(5 * time.Millisecond):
				}
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	close(stop)
	callers.Wait()
}

// steadyLoad is a second process that calls one URL.
type steadyLoad struct {
	phaseFile string
	// answers holds what is live in each phase.
	answers []string
	stop    func() error

	mu    sync.Mutex
	calls []steadyCall
}

func startSteadyLoad(t *testing.T, url, answer string) *steadyLoad {
	t.Helper()
	l := &steadyLoad{phaseFile: filepath.Join(t.TempDir(), "phase"), answers: []string{answer}}
	require.NoError(t, os.WriteFile(l.phaseFile, []byte("0"), 0o644))
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), steadyURLVariable+"="+url, steadyPhaseVariable+"="+l.phaseFile), os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var reader sync.WaitGroup
	reader.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var call steadyCall
			if err := json.Unmarshal(lines.Bytes(), &call); err != nil {
				call.Answer = "unreadable: " + lines.Text()
			}
			l.mu.Lock()
			l.calls = append(l.calls, call)
			l.mu.Unlock()
		}
	})
	l.stop = sync.OnceValue(func() error {
		_ = stdin.Close()
		reader.Wait()
		return cmd.Wait()
	})
	t.Cleanup(func() { _ = l.stop() })
	l.awaitCall(t)
	return l
}

// expect starts a phase: a call that begins from now on must get this answer, or a later one.
func (l *steadyLoad) expect(t *testing.T, answer string) {
	t.Helper()
	require.NoError(t, os.WriteFile(l.phaseFile+".new", []byte(strconv.Itoa(len(l.answers))), 0o644))
	require.NoError(t, os.Rename(l.phaseFile+".new", l.phaseFile))
	l.answers = append(l.answers, answer)
	l.awaitCall(t)
}

func (l *steadyLoad) awaitCall(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the load makes a call in this phase", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return holds(slices.ContainsFunc(l.calls, func(c steadyCall) bool { return c.Before == len(l.answers)-1 }), "it has not")
	})
}

// finish stops the load, and requires that no call failed or got an answer that had been replaced.
func (l *steadyLoad) finish(t *testing.T) {
	t.Helper()
	require.NoError(t, l.stop())
	for _, call := range l.calls {
		// The next phase's answer goes live before the test can announce it.
		allowed := l.answers[call.Before:min(call.After+2, len(l.answers))]
		require.Contains(t, allowed, strings.TrimSpace(call.Answer), "%+v", call)
	}
	t.Logf("%d calls in %d phases", len(l.calls), len(l.answers))
}
