//go:build bench

package bench

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

// row is one line of the table that a run ends with. Without a Target it is only reported.
type row struct {
	Measure, Bivy, Baseline, Ratio, Target string
	Holds                                  bool
}

var rows []row

// report adds a row, and fails the benchmark if the row misses its target.
func report(t *testing.T, r row) {
	t.Helper()
	rows = append(rows, r)
	t.Logf("%s: %s against %s: %s", r.Measure, r.Bivy, r.Baseline, r.Ratio)
	if r.Target != "" && !r.Holds {
		t.Errorf("%s: %s misses the target, %s", r.Measure, r.Ratio, r.Target)
	}
}

func printRows(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nMeasure\tBivy\tBaseline\tRatio\tTarget\t")
	for _, r := range rows {
		verdict := ""
		if r.Target != "" {
			verdict = map[bool]string{true: "holds", false: "MISSED"}[r.Holds]
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", r.Measure, r.Bivy, r.Baseline, r.Ratio, r.Target, verdict)
	}
	_ = w.Flush() // there is nowhere to report it
}

// quick asks for fewer samples, while tuning. Its figures are not for the docs.
func quick() bool { return os.Getenv("BENCH_QUICK") != "" }

// percentile takes the nearest rank.
func percentile[T float64 | time.Duration](samples []T, p float64) T {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(0, int(math.Ceil(p*float64(len(sorted))/100))-1)]
}

func median[T float64 | time.Duration](samples []T) T { return percentile(samples, 50) }
