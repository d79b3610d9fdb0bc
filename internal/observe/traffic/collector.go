package traffic

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// OverflowLabel stands for all names past a limit. No object can have it as its name.
const OverflowLabel = "(other)"

func describe(name, help string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"namespace", "function"}, more...), nil)
}

var (
	callsDesc    = describe("bivy_calls_total", "Finished calls, by the class of their status.", "code")
	errorsDesc   = describe("bivy_call_errors_total", "Calls that got a 5xx, broke off, or found a full queue.")
	reasonsDesc  = describe("bivy_router_failures_total", "Calls that the router refused or ended.", "reason")
	durationDesc = describe("bivy_call_duration_seconds", "Time from a call's arrival to the end of its reply.")
	coldDesc     = describe("bivy_cold_starts_total", "Calls that found no instance.")
	waitingDesc  = describe("bivy_queued_calls", "Calls that wait for a slot.")
)

// Describe implements prometheus.Collector.
func (r *Recorder) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{callsDesc, errorsDesc, reasonsDesc, durationDesc, coldDesc, waitingDesc} {
		to <- desc
	}
}

// Collect implements prometheus.Collector.
func (r *Recorder) Collect(to chan<- prometheus.Metric) {
	for f, t := range r.totalsByLabel() {
		t.collect(to, f.Namespace, f.Name)
	}
}

func (r *Recorder) totalsByLabel() map[Function]*totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(time.Now())
	overflow := Function{Namespace: OverflowLabel, Name: OverflowLabel}
	all := map[Function]*totals{{}: {}, overflow: r.departed.clone()}
	all[Function{}].include(&r.unmatched)
	for f, rec := range r.records {
		label := overflow
		if rec.labelled {
			label = Function{Namespace: f.Namespace, Name: f.Name}
			all[label] = &totals{}
		}
		all[label].include(&rec.Meter)
	}
	if t := all[overflow]; t.Calls == 0 && t.waiting == 0 {
		delete(all, overflow)
	}
	return all
}

func (t *totals) collect(to chan<- prometheus.Metric, namespace, name string) {
	counter := func(desc *prometheus.Desc, n uint64, more ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), append([]string{namespace, name}, more...)...)
	}
	for i, n := range t.classes {
		if n > 0 {
			counter(callsDesc, n, strconv.Itoa(i+1)+"xx")
		}
	}
	for reason, n := range t.reasons {
		counter(reasonsDesc, n, reason)
	}
	if name == "" { // no function was reached, so there was nothing to time or wait for
		return
	}
	counter(errorsDesc, t.Errors)
	counter(coldDesc, t.ColdStarts)
	to <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, float64(t.waiting), namespace, name)

	// Each bucket is a series, so Prometheus gets every second one, from 500 µs to 100 s.
	cumulative, timed := map[float64]uint64{}, uint64(0)
	for i, n := range &t.Latency {
		if timed += n; i%2 == 0 && i < len(bounds) && bounds[i] >= 500*time.Microsecond && bounds[i] <= 100*time.Second {
			cumulative[bounds[i].Seconds()] = timed
		}
	}
	to <- prometheus.MustNewConstHistogram(durationDesc, timed, t.seconds, cumulative, namespace, name)
}
