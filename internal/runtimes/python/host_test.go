package python

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

const hello = "def main():\n    return 'hello'\n"

func TestEntrypoints(t *testing.T) {
	withAndWithoutFlask(t, func(t *testing.T, h *host) {
		other := strings.Replace(hello, "main", "other", 1)
		for name, test := range map[string]struct {
			entrypoint string
			files      tree
		}{
			"default":       {"", tree{"main.py": hello}},
			"one word":      {"other", tree{"main.py": other}},
			"file":          {"", tree{"function": hello}},
			"file's module": {"ignored.other", tree{"function": other}},
			"subpackage":    {"a.b.other", tree{"a/__init__.py": "", "a/b.py": "from .c import *", "a/c.py": "from top import *", "top.py": other}},
			"working dir":   {"", tree{"main.py": "def main(): return open('data').read()", "data": "hello"}},
			"named as ours": {"queue.main", tree{"queue.py": "from json import *", "json.py": "from click import *", "click.py": hello}},
			"async":         {"", tree{"function": "async " + hello}},
			"decorated":     {"", tree{"function": "import functools\ndef f(r): return 'hello'\n@functools.wraps(f)\ndef main(*a): return f(*a)"}},
		} {
			t.Run(name, func(t *testing.T) {
				assert.Equal(t, "hello", start(t, h, test.files, test.entrypoint, nil).dial(t).get("/"))
			})
		}
	})
}

func TestVendoredFlaskWins(t *testing.T) {
	files := tree{"main.py": `
import os, flask, werkzeug
def main():
    return [flask.request.path, os.path.relpath(flask.__file__), os.path.relpath(werkzeug.__file__)]
`}
	root := write(t, files)
	output, err := exec.Command(interpreter(t), "-c", `
import flask, importlib.metadata, importlib.util, shutil, sys
for name in "flask werkzeug jinja2 markupsafe click itsdangerous blinker".split():
    if spec := importlib.util.find_spec(name):
        shutil.copytree(spec.submodule_search_locations[0], sys.argv[1] + "/" + name)
`, root).CombinedOutput()
	require.NoError(t, err, "%s", output)
	withAndWithoutFlask(t, func(t *testing.T, h *host) {
		f, err := tryStart(t.Context(), h, root, "", nil)
		require.NoError(t, err)
		defer f.Stop()
		assert.JSONEq(t, `["/a", "flask/__init__.py", "werkzeug/__init__.py"]`, f.dial(t).get("/a"))
	})
}

func TestLoadErrors(t *testing.T) {
	h := openHost(t, true)
	for _, test := range []struct {
		entrypoint string
		files      tree
		want       []string
	}{
		{"", tree{"main.py": "def main(:"}, []string{`File "main.py", line 1`, "SyntaxError"}},
		{"", tree{"function": "\nimport absent"}, []string{`File "function", line 2`, "No module named 'absent'"}},
		{"", tree{"main.py": "import a.b", "a/b.py": "1/0"}, []string{`File "a/b.py"`, "ZeroDivisionError"}},
		{"", tree{"cart.py": hello}, []string{"no main.py", "set entrypoint", `"cart.main"`}},
		{"a.b.c", tree{"main.py": hello}, []string{"no a/b.py"}},
		{"nope", tree{"main.py": hello}, []string{`no function "nope"`, "its functions: main"}},
		{"", tree{"main.py": "main = 1"}, []string{"not a function"}},
		{"", tree{"main.py": "def main(a, b, c): pass"}, []string{"takes 3 arguments"}},
		{"", tree{"main.py": "raise SystemExit('no key')"}, []string{"no key"}},
		{"", tree{"main.py": "import os; os._exit(3)"}, []string{"exit status 3"}},
		{"", tree{"main.py": "raise ValueError('é' * 10**6 + 'end')"}, []string{"éend"}},
	} {
		path := write(t, test.files)
		_, err := tryStart(t.Context(), h, path, test.entrypoint, nil)
		require.True(t, api.HasCode(err, api.ErrorLoadFailed), "%v: %v", test.want, err)
		for _, want := range test.want {
			assert.ErrorContains(t, err, want)
		}
		for _, ours := range []string{"bivy_", "importlib", filepath.Dir(path)} {
			assert.NotContains(t, err.Error(), ours)
		}
	}
}

func TestInterpreterProblems(t *testing.T) {
	_, err := open(t.Context(), runtimestest.Config(t, "PATH="+t.TempDir()))
	assert.ErrorContains(t, err, "install Python 3.9")

	_, err = open(t.Context(), runtimestest.Config(t, "PYTHONHASHSEED=bad"))
	assert.ErrorContains(t, err, "PYTHONHASHSEED")
}

// BenchmarkColdStart measures Start and the first response, with Flask and a spare ready.
func BenchmarkColdStart(b *testing.B) {
	h := openHost(b, true)
	path := write(b, tree{"function": "from flask import request\ndef main(): return request.path"})
	for b.Loop() {
		b.StopTimer()
		time.Sleep(5 * spareDelay)
		b.StartTimer()
		f, err := tryStart(b.Context(), h, path, "", nil)
		require.NoError(b, err)
		f.dial(b).get("/")
		b.StopTimer()
		f.Stop()
		b.StartTimer()
	}
}

func TestLoadsHoweverItWasSaved(t *testing.T) {
	h := openHost(t, false)
	runtimestest.EachWayOfSaving(t, func(t *testing.T, save func(string) string) {
		for _, name := range []string{"function", "main.py"} {
			files := tree{name: save("#!/usr/bin/env python3\ndef main():\n    return '''a\nb'''\n")}
			assert.Equal(t, "a\nb", start(t, h, files, "", nil).dial(t).get("/"))
		}
	})
}
