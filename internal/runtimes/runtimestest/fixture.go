// Package runtimestest has the suite that every runtime must pass, and helpers for a runtime's own tests.
package runtimestest

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes"
)

// Timeout is how long a test waits for something that must happen.
const Timeout = 90 * time.Second

// Files maps the paths in a package to their contents.
type Files = map[string]string

// Log collects output. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the log has the text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(l.String(), text) }, Timeout, 5*time.Millisecond, "%q in %s", text, l)
}

// Await waits until done is closed.
func Await(t testing.TB, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(Timeout):
		t.Fatal("timed out")
	}
}

// AwaitGone waits for a process to end. A zombie counts as gone, since a container may have nothing to reap it.
func AwaitGone(t testing.TB, pid string) {
	t.Helper()
	id, err := strconv.Atoi(strings.TrimSpace(pid))
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		if p, err := procfs.NewProc(id); err == nil {
			stat, err := p.Stat()
			return err != nil || stat.State == "Z"
		}
		return syscall.Kill(id, 0) != nil
	}, Timeout, 5*time.Millisecond)
}

// Config is that of a shared allocation, with the test's PATH and then env.
func Config(t testing.TB, env ...string) runtimes.Config {
	return runtimes.Config{Shared: true, Dir: t.TempDir(), Env: append([]string{"PATH=" + os.Getenv("PATH")}, env...), Logger: hclog.NewNullLogger()}
}

// Open opens a host until the test ends.
func Open(t testing.TB, r runtimes.Runtime, config runtimes.Config) runtimes.Host {
	t.Helper()
	host, err := r.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(host.Close)
	return host
}

// Start loads a function until the test ends.
func Start(t testing.TB, host runtimes.Host, f runtimes.Function) runtimes.Process {
	t.Helper()
	p, err := host.Start(t.Context(), f)
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	return p
}

// Write writes files to a new folder, and returns that.
func Write(t testing.TB, files Files) string {
	t.Helper()
	parent := t.TempDir()
	// A folder above the package must not affect it.
	require.NoError(t, os.WriteFile(filepath.Join(parent, "package.json"), []byte(`{"type":"module"}`), 0o644))
	dir := filepath.Join(parent, "the package")
	require.NoError(t, os.Mkdir(dir, 0o755))
	for name, text := range files {
		file := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	}
	return dir
}

// Package writes a package, and returns a function of it whose GREETING is "hi", and all its output.
// A file named "function" is the package itself.
func Package(t testing.TB, entrypoint string, files Files) (runtimes.Function, *Log) {
	t.Helper()
	path := Write(t, files)
	if _, ok := files["function"]; ok {
		path = filepath.Join(path, "function")
	}
	log := &Log{}
	return runtimes.Function{
		Request: runtimes.FunctionLoadRequest{FilePath: path, FunctionName: entrypoint},
		Env:     map[string]string{"GREETING": "hi"}, Stdout: log, Stderr: log,
	}, log
}

// Source writes the source of a build that can reach no registry.
func Source(t testing.TB, files Files) (runtimes.BuildConfig, *Log) {
	t.Helper()
	log := &Log{}
	return runtimes.BuildConfig{
		Source: Write(t, files), Deploy: filepath.Join(t.TempDir(), "deploy"), Output: log,
		Env: append(os.Environ(), "GOPROXY=off", "PIP_NO_INDEX=1", "npm_config_offline=true", "npm_config_cache="+t.TempDir()),
	}, log
}

// EachWayOfSaving runs test with a function that saves text as some editor would.
func EachWayOfSaving(t *testing.T, test func(t *testing.T, save func(string) string)) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"LF":           func(text string) string { return text },
		"CRLF":         crlf,
		"BOM":          func(text string) string { return "\ufeff" + text },
		"BOM and CRLF": func(text string) string { return "\ufeff" + crlf(text) },
	} {
		t.Run(name, func(t *testing.T) { test(t, save) })
	}
}
