//go:build bench && linux

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestIdleMemory(t *testing.T) {
	for _, l := range []coldLanguage{coldPython, coldNode, coldGo} {
		t.Run(l.name, func(t *testing.T) { measureIdleMemory(t, l) })
	}
}

func measureIdleMemory(t *testing.T, l coldLanguage) {
	const jobCount = 10
	count := map[string]int{"python": 100, "node": 20, "go": 8}[l.name]
	c := harness.Start(t)
	r := row{Measure: fmt.Sprintf("PSS per idle %s function, infinite, %d loaded", l.name, count)}

	var baseline float64
	if l.server != "" {
		var jobs []plainJob
		client := c.Nomad(t)
		for i := range jobCount {
			jobs = append(jobs, newPlainJob(t, client, l, fmt.Sprintf("plain-%d", i)))
		}
		burstRate(t, jobCount, func(i int) (time.Duration, error) { return jobs[i].start(25 * time.Millisecond) })
		baseline = allocationsPSS(t, c) / jobCount
		stopPlainJobs(t, jobs...)
		harness.Eventually(t, "the jobs' helpers end", func() error {
			if left := allocationProcesses(t, c); len(left) > 0 {
				return fmt.Errorf("processes %v are left", left)
			}
			return nil
		})
	}

	for _, name := range deployCold(t, c, l, true, count, time.Hour) {
		_, err := callCold(c, name)
		require.NoError(t, err)
	}
	each := allocationsPSS(t, c) / float64(count)
	require.Greater(t, len(allocationProcesses(t, c)), count, "every function has a process")
	r.Bivy = fmt.Sprintf("%.1f MB", each/megabyte)
	if baseline > 0 {
		r.Baseline, r.Ratio = fmt.Sprintf("%.1f MB", baseline/megabyte), fmt.Sprintf("1/%.1f", baseline/each)
	}
	if l == coldPython {
		r.Target, r.Holds = "1/8", 8*each <= baseline
	}
	report(t, r)
}

// allocationProcesses lists all but the agents: tasks, their children, logmon and the executor.
func allocationProcesses(t *testing.T, c *harness.Cluster) (pids []int) {
	for _, p := range c.Processes(t) {
		if args := commandLine(p.PID); len(args) > 0 && p.PID != c.PID() && !slices.Contains(args, "agent") {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// allocationsPSS is in bytes, after a second of idleness.
func allocationsPSS(t *testing.T, c *harness.Cluster) (total float64) {
	time.Sleep(time.Second)
	for _, pid := range allocationProcesses(t, c) {
		rollup, err := process(t, pid).ProcSMapsRollup()
		require.NoError(t, err)
		total += float64(rollup.Pss)
	}
	return total
}
