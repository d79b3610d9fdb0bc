package python

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

const probe = `
import os, subprocess, sys
greeting = os.environ.get("GREETING", "")
if greeting == "exit":
    print("exiting", file=sys.stderr)
    os._exit(3)
if greeting == "hang":
    print("pid", os.getpid(), file=sys.stderr)
    while True: pass

def main(request):
    body = request.get_data()
    if body == b"greet":
        print("out", greeting)
        print("err", greeting, file=sys.stderr)
        return greeting + os.environ.get("WORKER_ONLY", "")
    if body == b"spawn":
        child = subprocess.Popen(["sleep", "600"])
        print("pid", child.pid, file=sys.stderr)
        child.wait()
    if body == b"exit":
        os._exit(7)
    return body
`

func TestConformance(t *testing.T) {
	runtimestest.Run(t, runtimestest.Subject{Runtime: Runtime, File: "main.py", Probe: probe, Entrypoint: "main"})
}

// make test-interpreters would prove nothing if another interpreter came first on the PATH.
func TestTheInterpreterIsTheOneAskedFor(t *testing.T) {
	got := start(t, openHost(t, true), tree{"function": "import sys, flask\ndef main(): return '%d.%d' % sys.version_info[:2]"}, "", nil).dial(t).get("/")
	require.Regexp(t, `^3\.\d+$`, got)
	if want := os.Getenv("BIVY_TEST_PYTHON"); want != "" {
		require.Equal(t, want, got)
	}
}
