//go:build bench && linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestBurst(t *testing.T) {
	const functions, jobCount = 200, 20
	c := harness.Start(t)
	names := deployCold(t, c, coldPython, true, functions, time.Hour)
	rate := burstRate(t, functions, func(i int) (time.Duration, error) { return callCold(c, names[i]) })
	awaitFullPools(t, c)

	var jobs []plainJob
	client := c.Nomad(t)
	for i := range jobCount {
		jobs = append(jobs, newPlainJob(t, client, coldPython, fmt.Sprintf("plain-%d", i)))
	}
	// Twenty fine polls would take processor time from the jobs.
	baseline := burstRate(t, jobCount, func(i int) (time.Duration, error) { return jobs[i].start(25 * time.Millisecond) })
	stopPlainJobs(t, jobs...)
	report(t, row{
		Measure: fmt.Sprintf("%d cold Python functions at once, infinite, %d MiB", functions, sharedMemory),
		Bivy:    fmt.Sprintf("%.0f a second", rate), Baseline: fmt.Sprintf("%.1f a second", baseline),
		Ratio: fmt.Sprintf("%.1fx", rate/baseline), Target: "15x", Holds: rate >= 15*baseline,
	})
}

// burstRate runs count starts at once, requires all to succeed, and returns starts a second.
func burstRate(t *testing.T, count int, start func(i int) (time.Duration, error)) float64 {
	var group errgroup.Group
	began := time.Now()
	for i := range count {
		group.Go(func() error {
			_, err := start(i)
			return err
		})
	}
	require.NoError(t, group.Wait())
	return float64(count) / time.Since(began).Seconds()
}
