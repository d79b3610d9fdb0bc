//go:build bench && linux

package bench

import (
	"fmt"
	"testing"
	"time"
)

const (
	scaleResidentLimit = 300 * megabyte
	scaleIdleLimit     = 2.0 // percent of one core
)

// TestManyFunctions compares a cluster with one that holds a tenth of its functions and routes.
func TestManyFunctions(t *testing.T) {
	size, rounds, changes, rest := 10_000, 12, 21, 5*time.Second
	if quick() {
		size, rounds, changes, rest = 2_000, 2, 5, 2*time.Second
	}
	few, many := loadProject(t, size/10), loadProject(t, size)
	name := func(what string) string { return fmt.Sprintf("%d functions against %d: %s", many.size, few.size, what) }
	report(t, row{Measure: name("bivy apply -detach"), Bivy: fmt.Sprintf("%.1f s", many.applied.Seconds()),
		Baseline: fmt.Sprintf("%.1f s", few.applied.Seconds()), Ratio: fmt.Sprintf("%.1fx", float64(many.applied)/float64(few.applied))})

	// inTurn changes who goes first, so that neither gains from its place.
	inTurn := func(rounds int, measure func(c *project, round int) float64) (ofMany, ofFew []float64) {
		samples := map[*project][]float64{}
		for round, order := 0, [2]*project{few, many}; round < rounds; round, order = round+1, [2]*project{order[1], order[0]} {
			for _, c := range order {
				samples[c] = append(samples[c], measure(c, round))
			}
		}
		return samples[many], samples[few]
	}

	warm := func(c *project, _ int) float64 {
		rate, _ := wrk(t, c.RouterAddr+projectPath(c.size/2), time.Second)
		return rate
	}
	inTurn(1, warm) // loads the function, and lets it scale out
	ofMany, ofFew := inTurn(rounds, warm)
	t.Logf("calls a second, by round: %.0f against %.0f", ofMany, ofFew)
	// The machine's speed drifts, so each round is compared with the one beside it.
	var ratios []float64
	for i := range ofMany {
		ratios = append(ratios, ofMany[i]/ofFew[i])
	}
	report(t, row{Measure: name("warm rate"), Bivy: fmt.Sprintf("%.0f/s", median(ofMany)), Baseline: fmt.Sprintf("%.0f/s", median(ofFew)),
		Ratio: fmt.Sprintf("%.2fx", median(ratios)), Target: "0.9x or more", Holds: median(ratios) >= 0.9})

	change := func(what string, measure func(c *project, t *testing.T, round int) time.Duration) {
		ofMany, ofFew := inTurn(changes, func(c *project, round int) float64 { return measure(c, t, round).Seconds() * 1000 })
		show := func(ms []float64) string { return fmt.Sprintf("%.1f ms, p99 %.1f", median(ms), percentile(ms, 99)) }
		ratio := median(ofMany) / median(ofFew)
		report(t, row{Measure: name(what), Bivy: show(ofMany), Baseline: show(ofFew),
			Ratio: fmt.Sprintf("%.2fx", ratio), Target: "2x or less", Holds: ratio <= 2})
	}
	change("new code live", (*project).changeCode)
	change("new route live", (*project).addRoute)

	time.Sleep(time.Second) // old versions drain
	manyBefore, fewBefore, began := cpuTime(t, many.PID()), cpuTime(t, few.PID()), time.Now()
	time.Sleep(rest)
	percent := func(used time.Duration) float64 { return 100 * float64(used) / float64(time.Since(began)) }
	manyIdle, fewIdle := percent(cpuTime(t, many.PID())-manyBefore), percent(cpuTime(t, few.PID())-fewBefore)
	report(t, row{Measure: name("server's idle CPU"), Bivy: fmt.Sprintf("%.1f%%", manyIdle), Baseline: fmt.Sprintf("%.1f%%", fewIdle),
		Target: fmt.Sprintf("under %.0f%%", scaleIdleLimit), Holds: manyIdle < scaleIdleLimit})

	manyPeak, fewPeak := peakResident(t, many.PID()), peakResident(t, few.PID())
	report(t, row{Measure: name("server's peak memory"), Bivy: fmt.Sprintf("%d MB", manyPeak/megabyte), Baseline: fmt.Sprintf("%d MB", fewPeak/megabyte),
		Ratio: fmt.Sprintf("%.1fx", float64(manyPeak)/float64(fewPeak)), Target: fmt.Sprintf("under %d MB", scaleResidentLimit/megabyte), Holds: manyPeak < scaleResidentLimit})
}
