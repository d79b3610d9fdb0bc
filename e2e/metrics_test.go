package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/discovery"
)

const meteredCode = `import os
def main(request):
    if request.args.get("mode") == "die":
        os._exit(1)
    if request.args.get("mode") == "fail":
        return "failed", 500
    return request.headers.get("traceparent", "") + " " + request.headers.get("tracestate", "")
`

const meteredSpec = `
environment "metered" {
  language                 = "python"
  pool_size                = 1
  functions_per_allocation = 4
}
function "metered" {
  environment = "metered"
  code        = "fn.py"
}
route "metered" {
  path     = "/metered"
  function = "metered"
}
function "ticked" {
  environment = "metered"
  source      = "built"
  entrypoint  = "fn.main"
}
timer "ticking" {
  cron     = "@every 1s"
  function = "ticked"
}
`

func scrapeMetrics(t *testing.T, address string) string {
	t.Helper()
	got := (&harness.Cluster{RouterAddr: address}).Get(t, "/metrics")
	require.Equal(t, http.StatusOK, got.Status, got.Body)
	return got.Body
}

// awaitMetrics waits for lines that start as given. A call is counted just after its answer has left.
func awaitMetrics(t *testing.T, address string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		harness.Eventually(t, "the metrics have "+line, func() error {
			text := scrapeMetrics(t, address)
			return holds(strings.Contains(text, "\n"+line), "they are:\n%s", text)
		})
	}
}

func TestMetricsTrafficTracesAndAccessLog(t *testing.T) {
	t.Parallel()
	const (
		traceID = "0123456789abcdef0123456789abcdef"
		parent  = "00-" + traceID + "-0123456789abcdef-01"
		labels  = `function="metered",namespace="default"`
	)
	c := harness.Start(t)
	accessLog := filepath.Join(t.TempDir(), "access.log")
	second := c.StartServer(t, "router", "-config", harness.ConfigFile(t, `access_log { path = "`+accessLog+`" }`))
	c.MustRun(t, "apply", "-detach", harness.Project(t, files{
		"fn.py": meteredCode, "a.bivy.hcl": meteredSpec, "built/fn.py": meteredCode,
	}))
	require.NoError(t, c.API(t).Sync(t.Context()))
	harness.Eventually(t, "the function has a version", func() error {
		report, err := c.API(t).FunctionReport(t.Context(), "metered")
		return holds(err == nil && report.Function.Status.Live != 0, "%+v, %v", report, err)
	})
	require.NoError(t, c.API(t).Sync(t.Context()))
	require.NotContains(t, scrapeMetrics(t, c.APIAddr), `function="metered"`, "it has not been called")
	require.Contains(t, c.MustRun(t, "status", "metered").Stdout, "No calls in the last 5 minutes")

	// The trace goes on by each way of calling.
	got, err := through(second).Send(http.MethodGet, "/metered?key=hush", "", http.Header{
		"Traceparent": {parent}, "Tracestate": {"a=b"}, "Authorization": {"Bearer hush"}})
	require.NoError(t, err)
	require.Equal(t, parent+" a=b", got.Body)
	invoke := []string{"invoke", "-H", "traceparent: " + parent, "-H", "tracestate: a=b"}
	require.Contains(t, c.MustRun(t, append(invoke, "metered")...).Stdout, parent+" a=b")
	id := strings.TrimSpace(c.MustRun(t, append(invoke, "-async", "metered")...).Stdout)
	harness.Eventually(t, "the async call has the trace", func() error {
		call, err := c.API(t).Invocation(t.Context(), id)
		return holds(err == nil && call.Result != nil && string(call.Result.Body) == parent+" a=b", "%+v, %v", call, err)
	})

	require.Equal(t, http.StatusNotFound, c.Get(t, "/no-such-path").Status)
	require.Equal(t, http.StatusInternalServerError, c.Get(t, "/metered?mode=fail").Status)
	awaitMetrics(t, c.APIAddr,
		`bivy_calls_total{code="2xx",`+labels+"} 2\n", `bivy_calls_total{code="5xx",`+labels+"} 1\n", "bivy_call_errors_total{"+labels+"} 1\n",
		"bivy_call_duration_seconds_count{"+labels+"} 3\n", "bivy_queued_calls{"+labels+"} 0\n",
		`bivy_router_failures_total{function="",namespace="",reason="no_route"} 1`,
		`bivy_pool_size{environment="metered",namespace="default"} 1`, `bivy_builds_total{result="succeeded"} 1`,
		`bivy_triggers{kind="timer",state="active"} 1`, `bivy_trigger_deliveries_total{kind="timer",result="succeeded"}`,
		"bivy_async_accepted_total 1\n", `bivy_async_attempts_total{state="succeeded"} 1`, "bivy_async_pending 0\n",
		"go_goroutines ", "process_cpu_seconds_total ")
	require.NotContains(t, scrapeMetrics(t, c.APIAddr), "no-such-path")
	require.Contains(t, c.MustRun(t, "status", "metered").Stdout, "The function answered 500.")

	// A server without the api role is scraped on its RPC listener.
	died := through(second).Get(t, "/metered?mode=die")
	require.Equal(t, http.StatusBadGateway, died.Status)
	harness.Eventually(t, "the second server's metrics are found through Consul", func() error {
		peers, err := discovery.NewCatalog(c.Consul(t), nil).Peers(t.Context(), discovery.ServerService)
		require.NoError(t, err)
		var all string
		for _, peer := range peers {
			all += scrapeMetrics(t, "http://"+peer.Address)
		}
		return holds(strings.Contains(all, "bivy_cold_starts_total{"+labels+"} 1\n") &&
			strings.Contains(all, "bivy_router_failures_total{"+labels+`,reason="instance_failed"} 1`), "they are:\n%s", all)
	})

	harness.Eventually(t, "both servers' traffic is added up", func() error {
		traffic, err := c.API(t).Traffic(t.Context())
		require.NoError(t, err)
		for _, f := range traffic.Functions {
			if f.Name == "metered" {
				return holds(f.Calls == 5 && f.Errors == 2 && f.ColdStarts >= 1 && f.P50 > 0 && f.P99 >= f.P50 && len(traffic.Series) == 60, "%+v", f)
			}
		}
		return holds(false, "%+v", traffic.Functions)
	})
	harness.Eventually(t, "status shows both servers' calls", func() error {
		out := strings.Join(strings.Fields(c.MustRun(t, "status", "metered").Stdout), " ")
		return holds(strings.Contains(out, "5 minutes 5 2 ") && strings.Contains(out, died.Header.Get("X-Request-Id")+" instance_failed: "), "%s", out)
	})

	// A server that hangs does not hold the answer up.
	func() {
		require.NoError(t, syscall.Kill(second.PID(), syscall.SIGSTOP))
		defer func() { assert.NoError(t, syscall.Kill(second.PID(), syscall.SIGCONT)) }()
		harness.Eventually(t, "only the first server's calls are reported", func() error {
			report, err := c.API(t).FunctionReport(t.Context(), "metered")
			require.NoError(t, err)
			return holds(report.Traffic.Total.Calls == 3, "%+v", report.Traffic.Total)
		})
	}()

	second.Stop(t)
	text, err := os.ReadFile(accessLog)
	require.NoError(t, err)
	require.NotContains(t, string(text), "hush")
	entries := map[any]map[string]any{}
	for line := range strings.Lines(string(text)) {
		var entry map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		entries[entry["request_id"]] = entry
	}
	require.Len(t, entries, 2)
	require.Subset(t, entries[got.Header.Get("X-Request-Id")], map[string]any{
		"trace_id": traceID, "path": "/metered", "function": "metered", "version": 1.0, "status": 200.0, "cold": true})
	require.Subset(t, entries[died.Header.Get("X-Request-Id")], map[string]any{"status": 502.0, "reason": died.Header.Get(api.ErrorHeader)})

	c.MustRun(t, "route", "delete", "metered")
	c.MustRun(t, "function", "delete", "metered")
	harness.Eventually(t, "a deleted function has no series", func() error {
		return holds(!strings.Contains(scrapeMetrics(t, c.APIAddr), `function="metered"`), "it has")
	})
}
