//go:build cluster && linux

package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bivyfn/bivy/e2e/cluster/internal/site"
	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// judge counts what the load has seen since the last step, and fails the test for each failed call that h does not explain.
func (f *failureDrill) judge(t *testing.T, step string, h harm) {
	var attempts []*loadAttempt
	now := time.Now()
	harness.Eventually(t, "the step's calls and writes have ended", func() (err error) {
		attempts, err = f.take(now)
		return err
	})
	var calls, failed, writes, unacknowledged int
	var slowest time.Duration
	for _, a := range attempts {
		if a.kind == loadWrite {
			if writes++; a.err == nil {
				f.acknowledged = append(f.acknowledged, a.id)
			} else if unacknowledged++; unacknowledged == 1 {
				t.Logf("the first write that was not acknowledged: %v", a.err)
			}
			continue
		}
		if calls++; a.err == nil {
			slowest = max(slowest, a.ended.Sub(a.started))
		} else if failed++; !f.wasInFlight(t, a, h) {
			t.Errorf("%s, sent to %s at %s, failed after %s, though nothing that had it was harmed: %v",
				a.id, a.server.router, a.dialled.Format("15:04:05.000"), a.ended.Sub(a.dialled), a.err)
		}
	}
	failover := "-"
	if h.failover > 0 {
		failover = fmt.Sprintf("%.1f s", h.failover.Seconds())
	}
	fmt.Fprintf(&f.table, "%-16s %6d %6d %7.1f s %7d %8d %9s\n", step, calls, failed, slowest.Seconds(), writes, unacknowledged, failover)
}

// wasInFlight goes by where a call was and by the order of events, and allows for no lapse of time.
func (f *failureDrill) wasInFlight(t *testing.T, a *loadAttempt, h harm) bool {
	switch {
	case h.began.IsZero() || a.dialled.IsZero() || a.ended.Before(h.began):
		return false
	case a.server.allocation == h.server || a.server.node == h.node:
		return a.dialled.Before(h.done)
	}
	// A router may write a call on an open connection to a node that has just gone.
	return h.node != nil && a.dialled.Before(h.mended) && f.failedAt(t, a) == h.node
}

func (f *failureDrill) keepLogs(n *site.Node) { maps.Copy(f.logs, serverLogs(n, "*", "stderr")) }

func (f *failureDrill) showLogs(t *testing.T, s *site.Site) {
	if !t.Failed() {
		return
	}
	for _, n := range s.Nodes {
		f.keepLogs(n)
	}
	for _, file := range slices.Sorted(maps.Keys(f.logs)) {
		lines := strings.Split(f.logs[file], "\n")
		t.Logf("the end of %s:\n%s", file, strings.Join(lines[max(0, len(lines)-60):], "\n"))
	}
}
