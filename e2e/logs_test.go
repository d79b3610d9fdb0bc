package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
)

const talkative = `import os, sys, threading
def flood():
    while True:
        os.write(1, b"noise noise noise noise noise noise noise noise\n" * 1000)
def main(request):
    args = request.args
    if "say" in args:
        print(args["say"])
    if "raise" in args:
        raise ValueError(args["raise"])
    if "exit" in args:
        os._exit(int(args["exit"]))
    if "flood" in args:
        threading.Thread(target=flood, daemon=True).start()
    if "expose" in args:
        with open(f"/proc/{os.getppid()}/stat") as parent:
            worker = parent.read().rpartition(")")[2].split()[1]
        with open(f"/proc/{worker}/cmdline") as command:
            assert "worker" in command.read().split("\0")
        with open(f"/proc/{worker}/oom_score_adj", "w") as score:
            score.write("1000")
    if "hoard" in args:
        hoard = [b"x" * (1 << 20) for _ in range(int(args["hoard"]))]
    return "ok"
`

// awaitLogged returns the output of `bivy logs` once it has every text.
func awaitLogged(t *testing.T, c *harness.Cluster, function string, texts ...string) string {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the log of %s has %q", function, texts), func() error {
		lines, err := c.API(t).Logs(t.Context(), api.LogQuery{Function: function})
		for _, text := range texts {
			if !slices.ContainsFunc(lines, func(l api.LogLine) bool { return strings.Contains(l.Text, text) }) {
				return fmt.Errorf("error %v, last lines %v", err, lines[max(0, len(lines)-20):])
			}
		}
		return nil
	})
	return c.MustRun(t, "logs", function).Stdout
}

// logFollower collects the texts of a followed log.
type logFollower struct {
	mu    sync.Mutex
	texts []string
	ended chan struct{}
	err   error
}

func followLog(t *testing.T, c *harness.Cluster, q api.LogQuery) *logFollower {
	f, client := &logFollower{ended: make(chan struct{})}, c.API(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	t.Cleanup(func() { cancel(); <-f.ended })
	go func() {
		defer close(f.ended)
		f.err = client.FollowLogs(ctx, q, func(line api.LogLine) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.texts = append(f.texts, line.Function+": "+line.Text)
			return nil
		})
	}()
	return f
}

func (f *logFollower) await(t *testing.T, text string) (texts []string) {
	t.Helper()
	harness.Eventually(t, "the follower sees "+text, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		texts = slices.Clone(f.texts)
		return holds(slices.Contains(texts, text), "its last lines are %q", texts[max(0, len(texts)-20):])
	})
	return texts
}

func TestLogsOutliveTheInstanceButNotTheFunction(t *testing.T) {
	c := harness.Shared(t)
	environment := "environment \"logs-brief\" {\nlanguage = \"python\"\npool_size = 1\n}"
	dir := deploy(t, c, files{"fn.py": talkative, "a.bivy.hcl": environment + spec("logs-brief", "logs-brief", "fn.py", `scaling { idle_timeout = "1s" }`)})
	follower := followLog(t, c, api.LogQuery{Function: "logs-brief"})
	requireAnswer(t, c, "/logs-brief?say=hello%1b[2J", "ok")
	follower.await(t, "logs-brief: hello\x1b[2J")
	require.Equal(t, http.StatusInternalServerError, c.Get(t, "/logs-brief?raise=misstep").Status)
	harness.Eventually(t, "it scales to zero and its allocations are gone", func() error {
		report, err := c.API(t).FunctionReport(t.Context(), "logs-brief")
		if err != nil {
			return err
		}
		return holds(len(report.Instances) == 0 && len(liveAllocations(t, c, "logs-brief")) <= 1, "%+v", report.Instances)
	})
	log := awaitLogged(t, c, "logs-brief", "Traceback", "ValueError: misstep")
	require.Regexp(t, `(?m)^\d{4}-\S+ logs-brief@1 [0-9a-f]{8} stdout hello\\u001b\[2J$`, log)
	require.Contains(t, log, " stderr ValueError: misstep\n")

	var last api.LogLine
	require.NoError(t, json.Unmarshal([]byte(c.MustRun(t, "logs", "-json", "-n", "1", "-since", "1h", "logs-brief").Stdout), &last))
	require.Equal(t, "ValueError: misstep", last.Text)
	require.Empty(t, c.MustRun(t, "logs", "-since", last.Time.Add(1).Format("2006-01-02T15:04:05.999999999Z07:00"), "logs-brief").Stdout)
	requireRefusal(t, c.Run(t, "logs", "-since", "yesterday", "logs-brief"), `"yesterday" is neither a duration`)
	requireRefusal(t, c.Run(t, "logs", "logs-nobody"), "not found", "logs-nobody")
	for _, query := range []string{"tail=-1", "since=soon", "follow=maybe"} {
		reply, err := http.Get(c.APIAddr + "/v1/functions/logs-brief/logs?" + query)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		require.Equal(t, http.StatusBadRequest, reply.StatusCode, query)
	}

	c.MustRun(t, "route", "delete", "logs-brief")
	c.MustRun(t, "fn", "delete", "logs-brief")
	<-follower.ended
	require.True(t, api.HasCode(follower.err, api.ErrorNotFound), follower.err)
	harness.WriteFiles(t, dir, files{"fn.py": "print('importing')\nimport no_such_module\n"})
	requireRefusal(t, c.Run(t, "apply", dir), "no_such_module")
	require.NotContains(t, awaitLogged(t, c, "logs-brief", "importing", "the load failed", "No module named 'no_such_module'"), "misstep")
	require.NotContains(t, c.MustRun(t, "logs").Stdout, "ValueError: misstep")
}

func TestLogsInASharedAllocationSurviveAFloodAndExplainDeaths(t *testing.T) {
	c := harness.Shared(t)
	deploy(t, c, files{"fn.py": talkative, "a.bivy.hcl": spec("logs-loud", "logs-shared", "fn.py", "") + spec("logs-quiet", "logs-shared", "fn.py", "") + `
environment "logs-shared" {
  language                 = "python"
  pool_size                = 0
  functions_per_allocation = "infinite"
}`})
	allocation := func(function string) string { return awaitInstances(t, c, function, 1)[0].ServiceMeta["allocation_id"] }
	shared := &nomad.Allocation{ID: allocation("logs-quiet")}
	require.Equal(t, shared.ID, allocation("logs-loud"))

	everything := followLog(t, c, api.LogQuery{})
	requireAnswer(t, c, "/logs-quiet?say=before", "ok")
	requireAnswer(t, c, "/logs-loud?flood=1", "ok")
	awaitLogged(t, c, "logs-loud", "lines were dropped")
	requireAnswer(t, c, "/logs-quiet?say=during", "ok")
	everything.await(t, "logs-quiet: during")
	require.Equal(t, http.StatusBadGateway, c.Get(t, "/logs-loud?exit=3").Status)
	require.NotContains(t, awaitLogged(t, c, "logs-loud", "the function's process ended: exit status 3"), "during")
	require.Equal(t, 2, strings.Count(awaitLogged(t, c, "logs-quiet", "before", "during"), "\n"))

	onDisk, _, err := c.Nomad(t).AllocFS().List(shared, "alloc/logs", nil)
	require.NoError(t, err)
	var size int64
	for _, file := range onDisk {
		size += file.Size
	}
	require.Positive(t, size)
	require.Less(t, size, int64(32<<20))

	require.NoError(t, c.Nomad(t).Allocations().Signal(shared, nil, "", "SIGKILL"))
	require.NotContains(t, awaitLogged(t, c, "logs-quiet", fmt.Sprintf("allocation %.8s", shared.ID)), "noise")
}

func TestLogsNameAnOutOfMemoryKill(t *testing.T) {
	c := harness.Shared(t)
	deploy(t, c, files{"fn.py": talkative, "a.bivy.hcl": spec("logs-greedy", "logs-small", "fn.py", "") + `
environment "logs-small" {
  language  = "python"
  pool_size = 0
  resources { memory = 128 }
}`})
	if c.Get(t, "/logs-greedy?say=hoarding&hoard=256").Status == http.StatusOK {
		t.Log("raw_exec does not enforce memory limits on this machine, so there is no kill to report")
		require.NotContains(t, awaitLogged(t, c, "logs-greedy", "hoarding"), "out of memory")
		return
	}
	awaitLogged(t, c, "logs-greedy", "out of memory")

	// This time the kernel is told to pick the worker, which ends the whole task.
	awaitAnswer(t, c, "/logs-greedy")
	c.Get(t, "/logs-greedy?expose=1&hoard=256")
	require.Regexp(t, `allocation \w+ ended: .*out of memory`, awaitLogged(t, c, "logs-greedy", " ended: it "))
}

func TestLogsShowErrorsOfOtherRuntimes(t *testing.T) {
	c := harness.Shared(t)
	deploy(t, c, files{
		"fn.js":      "module.exports = async () => { console.log('about to'); throw new Error('stumble'); };\n",
		"fn.sh":      "#!/bin/sh\necho stumble >&2\nexit 7\n",
		"a.bivy.hcl": spec("logs-node", "node", "fn.js", "") + spec("logs-binary", "binary", "fn.sh", ""),
	})
	for function, texts := range map[string][]string{"logs-node": {"about to", "Error: stumble", "fn.js:1"}, "logs-binary": {"stumble", "exit status 7"}} {
		require.Equal(t, http.StatusInternalServerError, c.Get(t, "/"+function).Status)
		awaitLogged(t, c, function, texts...)
	}
}

func TestFollowedLogsGoOnAfterASchedulerFailover(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, "-config", harness.ConfigFile(t, `roles = ["api", "router"]`))
	first := c.StartServer(t, "scheduler")
	c.MustRun(t, "apply", harness.Project(t, files{"fn.py": talkative, "a.bivy.hcl": spec("f", "lean", "fn.py", "") +
		"environment \"lean\" {\nlanguage = \"python\"\npool_size = 0\n}"}))
	requireAnswer(t, c, "/f?say=zero%0aone", "ok")
	awaitLogged(t, c, "f", "one")
	awaitInstances(t, c, "f", 1)
	follower := followLog(t, c, api.LogQuery{Function: "f", Tail: new(1)})
	follower.await(t, "f: one")

	first.Stop(t)
	requireAnswer(t, c, "/f?say=two", "ok")
	c.StartServer(t, "scheduler")
	follower.await(t, "f: two")
	requireAnswer(t, c, "/f?say=three", "ok")
	require.Equal(t, []string{"f: one", "f: two", "f: three"}, follower.await(t, "f: three"))
	require.Equal(t, 4, strings.Count(awaitLogged(t, c, "f", "zero"), "\n"), "the worker still held every line")
}
