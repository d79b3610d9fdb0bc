package golang

import (
	"testing"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

const probe = `package probe

import ("fmt"; "io"; "net/http"; "os"; "os/exec"; "time")

var greeting = os.Getenv("GREETING")

func init() {
	switch greeting {
	case "exit":
		fmt.Fprintln(os.Stderr, "exiting")
		os.Exit(3)
	case "hang":
		fmt.Fprintln(os.Stderr, "pid", os.Getpid())
		time.Sleep(time.Hour)
	}
}

func Handler(w http.ResponseWriter, r *http.Request) {
	switch body, _ := io.ReadAll(r.Body); string(body) {
	case "greet":
		fmt.Println("out", greeting)
		fmt.Fprintln(os.Stderr, "err", greeting)
		io.WriteString(w, greeting+os.Getenv("WORKER_ONLY"))
	case "spawn":
		child := exec.Command("sleep", "600")
		child.Start()
		fmt.Fprintln(os.Stderr, "pid", child.Process.Pid)
		child.Wait()
	case "exit":
		os.Exit(7)
	default:
		w.Write(body)
	}
}
`

func TestConformance(t *testing.T) {
	runtimestest.Run(t, runtimestest.Subject{Runtime: Runtime, File: "probe.go", Probe: probe, Entrypoint: "Handler"})
}
