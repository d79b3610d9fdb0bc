package custom

import (
	"testing"

	"github.com/bivyfn/bivy/api"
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

def main(call):
    body = call["body"].decode()
    if body == "greet":
        print("out", greeting, flush=True)
        print("err", greeting, file=sys.stderr)
        return greeting + os.environ.get("WORKER_ONLY", "")
    if body == "spawn":
        child = subprocess.Popen(["sleep", "600"])
        print("pid", child.pid, file=sys.stderr)
        child.wait()
    if body == "exit":
        os._exit(7)
    return body
`

func TestConformance(t *testing.T) {
	for name, command := range map[string][]string{
		"port":   {"python3", example},
		"socket": {"python3", example, "--socket=${BIVY_RUNTIME_SOCKET}"},
	} {
		t.Run(name, func(t *testing.T) {
			runtimestest.Run(t, runtimestest.Subject{
				Runtime: Runtime, Settings: api.Runtime{Command: command, Version: 2}, File: "main.py", Probe: probe, Entrypoint: "main",
			})
		})
	}
}
