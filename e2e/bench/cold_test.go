//go:build bench && linux

package bench

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// coldPause lets the last sample's after-effects pass.
const coldPause = 25 * time.Millisecond

func TestCold(t *testing.T) {
	for _, l := range []coldLanguage{coldPython, coldNode, coldGo, coldBinary} {
		t.Run(l.name, func(t *testing.T) { measureCold(t, l) })
	}
}

func measureCold(t *testing.T, l coldLanguage) {
	count := map[string]int{"python": 100, "node": 100, "go": 4, "binary": 10}[l.name]
	if quick() {
		count = max(2, count/10)
	}
	c := harness.Start(t, "-config", harness.ConfigFile(t, `log_level = "debug"`))
	client := c.Nomad(t)
	modes := []struct {
		label string
		names []string
		times []time.Duration
	}{
		{label: "infinite", names: deployCold(t, c, l, true, count, time.Second)},
		{label: "1 per allocation", names: deployCold(t, c, l, false, count, time.Second)},
	}
	var baseline []time.Duration
	for i := range count {
		for m := range modes {
			time.Sleep(coldPause)
			took, err := callCold(c, modes[m].names[i])
			require.NoError(t, err)
			modes[m].times = append(modes[m].times, took)
			awaitFullPools(t, c)
		}
		if l.server != "" {
			job := newPlainJob(t, client, l, fmt.Sprintf("plain-%d", i))
			took, err := job.start(2 * time.Millisecond)
			require.NoError(t, err)
			baseline = append(baseline, took)
			stopPlainJobs(t, job)
		}
	}
	for _, mode := range modes {
		r := row{Measure: fmt.Sprintf("Cold %s, %s (median / p99 of %d)", l.name, mode.label, count), Bivy: coldSpread(mode.times)}
		if baseline != nil {
			middle := float64(median(baseline)) / float64(median(mode.times))
			tail := float64(percentile(baseline, 99)) / float64(percentile(mode.times, 99))
			r.Baseline, r.Ratio = coldSpread(baseline), fmt.Sprintf("%.1fx / %.1fx", middle, tail)
			r.Target, r.Holds = "25x / 8x", middle >= 25 && tail >= 8
		}
		report(t, r)
		reportColdStages(t, c.Log(), mode.names, mode.times)
	}
}

func coldSpread(times []time.Duration) string {
	return fmt.Sprintf("%.1f / %.1f ms", median(times).Seconds()*1000, percentile(times, 99).Seconds()*1000)
}

// reportColdStages splits each sample by the scheduler's debug line for its load.
func reportColdStages(t *testing.T, log string, names []string, times []time.Duration) {
	labels := []string{"read archive", "ask worker", "unpack", "load", "route and call"}
	stages := make([][]time.Duration, len(labels))
	for i, name := range names {
		found := regexp.MustCompile(`function=`+name+` locate=(\S+) control=(\S+) unpack=(\S+) load=(\S+)`).FindAllStringSubmatch(log, -1)
		require.Len(t, found, 1, "loads of %s", name)
		rest := times[i]
		for stage, text := range found[0][1:] {
			took, err := time.ParseDuration(strings.Trim(text, `"`))
			require.NoError(t, err)
			stages[stage], rest = append(stages[stage], took), rest-took
		}
		require.Positive(t, rest, "%s began to load before its call", name)
		stages[len(stages)-1] = append(stages[len(stages)-1], rest)
	}
	var medians []string
	for _, stage := range stages {
		medians = append(medians, fmt.Sprintf("%.1f", median(stage).Seconds()*1000))
	}
	report(t, row{Measure: "  " + strings.Join(labels, " + "), Bivy: strings.Join(medians, " + ") + " ms"})
}
