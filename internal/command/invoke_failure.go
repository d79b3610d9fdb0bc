package command

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/command/console"
)

// A caller hears of a crash before the scheduler does, so its cause is waited for.
const crashPatience, crashPollInterval = 3 * time.Second, 100 * time.Millisecond

// reportRefusal shows the router's own answer, and the cause that the router keeps from callers.
func (x *execution) reportRefusal(ctx context.Context, function string, resp *http.Response, took time.Duration) {
	var answer struct{ Message string }
	// A reply to HEAD has no body; the status and reason then have to do.
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&answer)
	reason := resp.Header.Get(api.ErrorHeader)
	x.Line(x.Stderr, console.Red, fmt.Sprintf("Call failed: %s (status %d, reason %s, request %s)",
		cmp.Or(answer.Message, http.StatusText(resp.StatusCode)), resp.StatusCode,
		reason, cmp.Or(resp.Header.Get("X-Request-Id"), "unknown")))

	ref, err := api.ParseFunctionReference(function)
	if err != nil {
		return
	}
	var cause *api.Failure
	switch reason {
	case "instance_failed":
		cause = x.awaitCrash(ctx, ref.Name, resp.Header.Get(api.InstanceHeader))
	case "load_failed":
		cause = x.startFailure(ctx, ref, time.Time{})
	case "no_capacity":
		// An error from before the call does not say why it waited. This machine's clock may differ from the cluster's.
		if answered, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			cause = x.startFailure(ctx, ref, answered.Add(-took))
		}
	}
	switch {
	case cause != nil:
		x.Notef("Cause, at %s:\n%s", timestamp(cause.Time), indent(cause.Message))
	case resp.StatusCode == http.StatusServiceUnavailable || reason == "load_failed":
		x.Notef("For the function's state: bivy status %s", ref.Name)
	case resp.StatusCode >= http.StatusInternalServerError:
		x.suggestLogs(function)
	}
}

// awaitCrash returns why an instance ended, or nil. One that only dropped the connection has not ended.
func (x *execution) awaitCrash(ctx context.Context, function, instance string) *api.Failure {
	ctx, cancel := context.WithTimeout(ctx, crashPatience)
	defer cancel()
	for more := instance != ""; more; more = blocking.Sleep(ctx, crashPollInterval) {
		report, err := x.client.FunctionReport(ctx, function)
		if err != nil {
			break
		}
		if last := report.LastError; last != nil && last.Instance == instance {
			return last
		}
	}
	return nil
}

// startFailure returns why the called version does not start, or nil.
func (x *execution) startFailure(ctx context.Context, ref api.FunctionReference, since time.Time) *api.Failure {
	report, err := x.client.FunctionReport(ctx, ref.Name)
	if err != nil {
		return nil
	}
	if last := report.LastError; last != nil && last.Version == cmp.Or(ref.Version, report.Function.Status.Live) && !last.Time.Before(since) {
		return last
	}
	return nil
}

func (x *execution) suggestLogs(function string) {
	name, _, _ := strings.Cut(function, "@")
	x.Notef("For the function's log: bivy logs %s", name)
}
