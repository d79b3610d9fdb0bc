package runtimes

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
)

const pythonHello = "def main():\n    return 'hello'\n"

func TestPythonEntrypoints(t *testing.T) {
	pythonEachFlavour(t, func(t *testing.T, host *pythonHost) {
		other := strings.Replace(pythonHello, "main", "other", 1)
		for name, test := range map[string]struct {
			entrypoint string
			files      pythonPackage
		}{
			"default":       {"", pythonPackage{"main.py": pythonHello}},
			"one word":      {"other", pythonPackage{"main.py": other}},
			"file":          {"", pythonPackage{"function": pythonHello}},
			"file's module": {"ignored.other", pythonPackage{"function": other}},
			"subpackage":    {"a.b.other", pythonPackage{"a/__init__.py": "", "a/b.py": "from .c import *", "a/c.py": "from top import *", "top.py": other}},
			"working dir":   {"", pythonPackage{"main.py": "def main(): return open('data').read()", "data": "hello"}},
			"named as ours": {"queue.main", pythonPackage{"queue.py": "from json import *", "json.py": "from click import *", "click.py": pythonHello}},
			"async":         {"", pythonPackage{"function": "async " + pythonHello}},
			"decorated":     {"", pythonPackage{"function": "import functools\ndef f(r): return 'hello'\n@functools.wraps(f)\ndef main(*a): return f(*a)"}},
		} {
			t.Run(name, func(t *testing.T) {
				assert.Equal(t, "hello", pythonStart(t, host, test.files, test.entrypoint, nil).dial(t).get("/"))
			})
		}
	})
}

func TestPythonVendoredFlaskWins(t *testing.T) {
	files := pythonPackage{"main.py": `
import os, flask, werkzeug
def main():
    return [flask.request.path, os.path.relpath(flask.__file__), os.path.relpath(werkzeug.__file__)]
`}
	root := files.write(t)
	output, err := exec.Command(pythonInterpreter(t), "-c", `
import flask, importlib.metadata, importlib.util, shutil, sys
for name in "flask werkzeug jinja2 markupsafe click itsdangerous blinker".split():
    if spec := importlib.util.find_spec(name):
        shutil.copytree(spec.submodule_search_locations[0], sys.argv[1] + "/" + name)
`, root).CombinedOutput()
	require.NoError(t, err, "%s", output)
	pythonEachFlavour(t, func(t *testing.T, host *pythonHost) {
		f, err := pythonTryStart(t.Context(), host, root, "", nil)
		require.NoError(t, err)
		defer f.Stop()
		assert.JSONEq(t, `["/a", "flask/__init__.py", "werkzeug/__init__.py"]`, f.dial(t).get("/a"))
	})
}

func TestPythonLoadErrors(t *testing.T) {
	host := pythonOpen(t, true)
	for _, test := range []struct {
		entrypoint string
		files      pythonPackage
		want       []string
	}{
		{"", pythonPackage{"main.py": "def main(:"}, []string{`File "main.py", line 1`, "SyntaxError"}},
		{"", pythonPackage{"function": "\nimport absent"}, []string{`File "function", line 2`, "No module named 'absent'"}},
		{"", pythonPackage{"main.py": "import a.b", "a/b.py": "1/0"}, []string{`File "a/b.py"`, "ZeroDivisionError"}},
		{"", pythonPackage{"cart.py": pythonHello}, []string{"no main.py", "set entrypoint", `"cart.main"`}},
		{"a.b.c", pythonPackage{"main.py": pythonHello}, []string{"no a/b.py"}},
		{"nope", pythonPackage{"main.py": pythonHello}, []string{`no function "nope"`, "its functions: main"}},
		{"", pythonPackage{"main.py": "main = 1"}, []string{"not a function"}},
		{"", pythonPackage{"main.py": "def main(a, b, c): pass"}, []string{"takes 3 arguments"}},
		{"", pythonPackage{"main.py": "raise SystemExit('no key')"}, []string{"no key"}},
		{"", pythonPackage{"main.py": "import os; os._exit(3)"}, []string{"exit status 3"}},
		{"", pythonPackage{"main.py": "raise ValueError('é' * 10**6 + 'end')"}, []string{"éend"}},
	} {
		path := test.files.write(t)
		_, err := pythonTryStart(t.Context(), host, path, test.entrypoint, nil)
		require.True(t, api.HasCode(err, api.ErrorLoadFailed), "%v: %v", test.want, err)
		for _, want := range test.want {
			assert.ErrorContains(t, err, want)
		}
		for _, ours := range []string{"bivy_", "importlib", filepath.Dir(path)} {
			assert.NotContains(t, err.Error(), ours)
		}
	}
}

func TestPythonCancelledLoadEndsTheProcess(t *testing.T) {
	host := pythonOpen(t, false)
	path := pythonPackage{"function": "import os\nprint(os.getpid())\nwhile True: pass"}.write(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stdout childLog
	failure := make(chan error, 1)
	go func() {
		_, err := host.Start(ctx, Function{Request: FunctionLoadRequest{FilePath: path}, Stdout: &stdout})
		failure <- err
	}()
	stdout.await(t, "\n")
	cancel()
	assert.ErrorIs(t, <-failure, context.Canceled)
	pythonAwaitExit(t, strings.TrimSpace(stdout.String()))
}

func TestPythonFunctionsAreSeparate(t *testing.T) {
	t.Setenv("WORKER_ONLY", "1")
	host := pythonOpen(t, true)
	path := pythonPackage{"main.py": `
import os, sys
name = os.environ["NAME"]
print("out", name)
print("err", name, file=sys.stderr)
fds = [fd for fd in range(3, 256) if os.path.exists(f"/dev/fd/{fd}")]
def main():
    return [name, len(fds), os.getpgrp() == os.getpid(), os.environ.get("WORKER_ONLY")]
`}.write(t)
	functions := make([]*pythonFunction, 8)
	var starts errgroup.Group
	for i := range functions {
		starts.Go(func() (err error) {
			functions[i], err = pythonTryStart(t.Context(), host, path, "", map[string]string{"NAME": strconv.Itoa(i)})
			return err
		})
	}
	require.NoError(t, starts.Wait())
	for i, f := range functions {
		name := strconv.Itoa(i)
		assert.JSONEq(t, `["`+name+`", 1, true, null]`, f.dial(t).get("/"))
		f.Stop()
		assert.Equal(t, "out "+name+"\n", f.stdout.String())
		assert.Equal(t, "err "+name+"\n", f.stderr.String())
	}
}

func TestPythonProcessesEnd(t *testing.T) {
	host := pythonOpen(t, false)
	files := pythonPackage{"function": `
import os, subprocess
def main(request):
    if request.path == "/exit":
        os._exit(7)
    return str(subprocess.Popen(["sleep", "600"]).pid)
`}
	for _, test := range []struct {
		name, want string
		end        func(*testing.T, *pythonFunction, *pythonClient)
	}{
		{"stop", "signal: killed", func(_ *testing.T, f *pythonFunction, _ *pythonClient) { f.Stop() }},
		{"exit", "exit status 7", func(t *testing.T, _ *pythonFunction, c *pythonClient) {
			_, err := c.Write([]byte("GET /exit HTTP/1.1\r\n\r\n"))
			require.NoError(t, err)
		}},
		{"signal", "signal: terminated", func(t *testing.T, f *pythonFunction, _ *pythonClient) {
			require.NoError(t, syscall.Kill(f.PID(), syscall.SIGTERM))
		}},
		// The parent sees the same end of input when the worker dies.
		{"close", "", func(*testing.T, *pythonFunction, *pythonClient) { host.Close() }},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := pythonStart(t, host, files, "", nil)
			c := f.dial(t)
			grandchild := c.get("/")
			require.NoError(t, f.Err())
			test.end(t, f, c)
			pythonAwait(t, f.Done())
			assert.ErrorContains(t, f.Err(), test.want)
			pythonAwait(t, c.served)
			pythonAwait(t, f.dial(t).served)
			pythonAwaitExit(t, grandchild)
		})
	}
	_, err := pythonTryStart(t.Context(), host, files.write(t), "", nil)
	assert.ErrorContains(t, err, "closed")
}

func TestPythonReplacesDeadSpareAndParent(t *testing.T) {
	host := pythonOpen(t, false)
	parent, files := host.parent, pythonPackage{"function": pythonHello}
	require.NoError(t, syscall.Kill(host.spare.PID(), syscall.SIGKILL))
	pythonAwait(t, host.spare.Done())
	orphan := pythonStart(t, host, files, "", nil)

	require.NoError(t, parent.cmd.Process.Kill())
	pythonAwait(t, parent.ended)
	assert.Equal(t, "hello", pythonStart(t, host, files, "", nil).dial(t).get("/"))
	assert.Equal(t, "hello", orphan.dial(t).get("/"))

	// With no parent to end it, a function still ends with its worker's channel.
	orphan.Process.(*pythonProcess).channel.close()
	pythonAwait(t, orphan.Done())
	pythonAwaitExit(t, strconv.Itoa(orphan.PID()))
}

func TestPythonInterpreterProblems(t *testing.T) {
	_, err := openPython(t.Context(), Config{Dir: t.TempDir(), Env: []string{"PATH=" + t.TempDir()}})
	assert.ErrorContains(t, err, "install Python 3.9")

	env := []string{"PATH=" + filepath.Dir(pythonInterpreter(t)) + ":" + os.Getenv("PATH"), "PYTHONHASHSEED=bad"}
	_, err = openPython(t.Context(), Config{Dir: t.TempDir(), Env: env})
	assert.ErrorContains(t, err, "PYTHONHASHSEED")
}

// BenchmarkPythonColdStart measures Start and the first response, with Flask and a spare ready.
func BenchmarkPythonColdStart(b *testing.B) {
	host := pythonOpen(b, true)
	path := pythonPackage{"function": "from flask import request\ndef main(): return request.path"}.write(b)
	for b.Loop() {
		b.StopTimer()
		time.Sleep(5 * pythonSpareDelay)
		b.StartTimer()
		f, err := pythonTryStart(b.Context(), host, path, "", nil)
		require.NoError(b, err)
		f.dial(b).get("/")
		b.StopTimer()
		f.Stop()
		b.StartTimer()
	}
}
