package traffic

import (
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func named(name string) Function { return Function{"default", name, "uid-" + name} }

func always(Function) bool { return true }

func TestHistoryIsMergedAndExpires(t *testing.T) {
	start, everything := time.Unix(1_000_000, 0), Query{Namespaces: []string{api.AllNamespaces}}
	a, b := NewRecorder(always), NewRecorder(always)
	at := func(after time.Duration, q Query) api.Traffic {
		now := start.Add(after)
		return Merge([]Recent{a.Recent(q, now), b.Recent(q, now)}, now)
	}
	at(0, everything)
	a.Meter(named("f")).Record(200, time.Millisecond, true)
	a.Meter(named("f")).RecordError(api.FailedCall{Time: start, Status: 200, Reason: "timeout"})
	at(step, everything)
	b.Meter(named("f")).Record(500, time.Second, false)
	b.Meter(named("f")).RecordError(api.FailedCall{Time: start.Add(step), Status: 500})
	b.Meter(Function{"other", "g", "uid-g"}).Record(101, time.Hour, false)

	got := at(step, Query{Namespaces: []string{"default"}})
	require.Len(t, got.Series, slots)
	require.Equal(t, api.TrafficPoint{Time: start.UTC(), TrafficSummary: api.TrafficSummary{
		Calls: 1, Errors: 1, ColdStarts: 1, P50: 0.875, P99: 0.998}}, got.Series[slots-2])
	require.EqualValues(t, 875, got.Series[slots-1].P50)
	require.Len(t, got.Functions, 1)
	require.Equal(t, got.Total, got.Functions[0].TrafficSummary)
	require.Equal(t, "The function answered 500.", got.Functions[0].LastFailedCall.Message)
	require.Equal(t, api.TrafficSummary{Calls: 1}, at(step, Query{Namespaces: []string{"other"}}).Total, "an upgrade has no latency")

	require.EqualValues(t, 3, at((slots-1)*step, everything).Total.Calls)
	require.EqualValues(t, 2, at(slots*step, everything).Total.Calls)
	require.Empty(t, at((slots+1)*step, everything).Functions)
	require.Equal(t, 500, at((slots+1)*step, Query{[]string{"default"}, "uid-f"}).Functions[0].LastFailedCall.Status)
}

func TestQuantileIsInTheBucketOfTheTrueOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m Meter
		durations := rapid.SliceOfN(rapid.Int64Range(0, int64(bounds[len(bounds)-1])), 1, 200).Draw(t, "durations")
		for _, d := range durations {
			m.Record(200, time.Duration(d), false)
		}
		slices.Sort(durations)
		counts := m.counts()
		for _, q := range []float64{0.5, 0.99} {
			i := bucketOf(time.Duration(durations[int(math.Ceil(q*float64(len(durations))))-1]))
			got := time.Duration(math.Round(counts.quantile(q)*1000)) * time.Microsecond
			require.LessOrEqual(t, got, bounds[i])
			if i > 0 {
				require.GreaterOrEqual(t, got, bounds[i-1])
			}
		}
	})
}

func TestSeriesAreBoundedAndNeverFall(t *testing.T) {
	deleted := map[string]bool{}
	r := NewRecorder(func(f Function) bool { return !deleted[f.Name] })
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r)
	calls := func() map[string]float64 {
		families, err := registry.Gather()
		require.NoError(t, err)
		found := map[string]float64{}
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if family.GetName() == "bivy_calls_total" {
					found[m.GetLabel()[1].GetValue()] += m.GetCounter().GetValue()
				}
			}
		}
		return found
	}
	for i := range maxLabelled + 7 {
		r.Meter(named(strconv.Itoa(i))).Record(200, time.Millisecond, false)
	}
	require.Len(t, calls(), maxLabelled+1)
	require.EqualValues(t, 7, calls()[OverflowLabel])

	deleted["0"], deleted[strconv.Itoa(maxLabelled)] = true, true
	require.NotContains(t, calls(), "0")
	r.Meter(named("new")).Record(999, time.Hour, false)
	require.EqualValues(t, 1, calls()["new"], "a deleted function's place is free again")
	require.EqualValues(t, 7, calls()[OverflowLabel])
}

// BenchmarkAdvance is the work of one step, after 10,000 functions have been called.
func BenchmarkAdvance(b *testing.B) {
	r, now := NewRecorder(always), time.Now()
	for i := range 10_000 {
		r.Meter(named(strconv.Itoa(i))).Record(200, time.Millisecond, false)
	}
	for b.Loop() {
		now = now.Add(step)
		r.advance(now)
	}
}
