package node

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

const probe = `
const greeting = process.env.GREETING ?? "";
if (greeting === "exit") { console.error("exiting"); process.exit(3); }
if (greeting === "hang") { console.error("pid " + process.pid); for (;;); }

module.exports = ({ request }) => {
	const body = request.rawBody.toString();
	if (body === "greet") {
		console.log("out", greeting);
		console.error("err", greeting);
		return greeting + (process.env.WORKER_ONLY ?? "");
	}
	if (body === "spawn") {
		const child = require("child_process").spawn("sleep", ["600"]);
		console.error("pid " + child.pid);
		return new Promise((resolve) => child.on("exit", resolve));
	}
	if (body === "exit") process.exit(7);
	return body;
};`

func TestConformance(t *testing.T) {
	runtimestest.Run(t, runtimestest.Subject{Runtime: Runtime, File: "main.js", Probe: probe, Entrypoint: "main"})
}

// make test-interpreters would prove nothing if another interpreter came first on the PATH.
func TestTheInterpreterIsTheOneAskedFor(t *testing.T) {
	p, _ := start(t, openHost(t), "", tree{"function": `module.exports = () => process.versions.node.split(".")[0]`})
	_, got := runtimestest.Dial(t, p).Call("/", "")
	require.Regexp(t, `^\d+$`, got)
	if want := os.Getenv("BIVY_TEST_NODE"); want != "" {
		require.Equal(t, want, got)
	}
}
