//go:build bench && linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// fastPathGain is what router/internal/front must gain on a Go function to be worth keeping.
const fastPathGain = 1.15

// TestFastPath compares router/internal/front with net/http's server, in one router.
// A Pragma header sends a connection to net/http for good. The other side sends a header of the same size.
func TestFastPath(t *testing.T) {
	c := harness.Start(t)
	t.Run("go", func(t *testing.T) {
		r, gain := compareFastPath(t, c, "Go", warmFunction(t, c, "go", "handler.go", warmGoFunction))
		r.Target, r.Holds = fmt.Sprintf("%.2fx or more", fastPathGain), gain >= fastPathGain
		report(t, r)
	})
	t.Run("node", func(t *testing.T) {
		r, _ := compareFastPath(t, c, "Node", warmFunction(t, c, "node", "handler.js", warmNodeFunction))
		report(t, r)
	})
}

type fastPathSide struct {
	header        string
	rates, micros []float64 // micros is the server's CPU time for a call
}

func (s *fastPathSide) String() string {
	return fmt.Sprintf("%.0f/s, %.0f µs of CPU a call", median(s.rates), median(s.micros))
}

// compareFastPath takes the median of each round's own ratio, because the machine's speed drifts.
func compareFastPath(t *testing.T, c *harness.Cluster, language, url string) (row, float64) {
	rounds := 20
	if quick() {
		rounds = 6
	}
	fast, standard := &fastPathSide{header: "Filler: x"}, &fastPathSide{header: "Pragma: x"}
	order := [2]*fastPathSide{fast, standard}
	wrk(t, url, time.Second) // to warm up
	var ratios []float64
	for round := range rounds {
		for _, s := range order {
			before, began := cpuTime(t, c.PID()), time.Now()
			rate, _ := wrk(t, url, time.Second, "--header", s.header)
			calls := rate * time.Since(began).Seconds()
			s.rates, s.micros = append(s.rates, rate), append(s.micros, float64((cpuTime(t, c.PID())-before).Microseconds())/calls)
		}
		order[0], order[1] = order[1], order[0]
		ratios = append(ratios, fast.rates[round]/standard.rates[round])
	}
	return row{
		Measure: "Warm " + language + " function with and without the fast path", Bivy: fast.String(), Baseline: standard.String(),
		Ratio: fmt.Sprintf("%.2fx (quartiles %.2f and %.2f)", median(ratios), percentile(ratios, 25), percentile(ratios, 75)),
	}, median(ratios)
}
