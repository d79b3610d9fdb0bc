package trigger

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/bivyfn/bivy/api"
)

// Metrics counts what timers, queues and watches do. A nil one counts nothing.
type Metrics struct {
	deliveries *prometheus.CounterVec
	states     *prometheus.GaugeVec
}

// NewMetrics returns Metrics that may outlast many terms.
func NewMetrics() *Metrics {
	return &Metrics{
		deliveries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bivy_trigger_deliveries_total", Help: "Calls that timers, queues and watches made."}, []string{"kind", "result"}),
		states: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "bivy_triggers", Help: "Timers, queues and watches that this server runs."}, []string{"kind", "state"}),
	}
}

// Collectors returns the Prometheus metrics.
func (m *Metrics) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.deliveries, m.states}
}

func (m *Metrics) delivered(kind api.Kind, err error) {
	if m == nil {
		return
	}
	result := "succeeded"
	if err != nil {
		result = "failed"
	}
	m.deliveries.WithLabelValues(string(kind), result).Inc()
}

// moved notes a change of state. A trigger that is not run has the state "".
func (m *Metrics) moved(kind api.Kind, from, to api.TriggerState) {
	if m == nil || from == to {
		return
	}
	if from != "" {
		m.states.WithLabelValues(string(kind), string(from)).Dec()
	}
	if to != "" {
		m.states.WithLabelValues(string(kind), string(to)).Inc()
	}
}

type asyncMetrics struct {
	accepted prometheus.Counter
	attempts *prometheus.CounterVec
	pending  prometheus.Gauge
}

func newAsyncMetrics() asyncMetrics {
	return asyncMetrics{
		accepted: prometheus.NewCounter(prometheus.CounterOpts{Name: "bivy_async_accepted_total", Help: "Async calls that were stored."}),
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bivy_async_attempts_total", Help: "Attempts at async calls, by the state that they led to."}, []string{"state"}),
		pending: prometheus.NewGauge(prometheus.GaugeOpts{Name: "bivy_async_pending", Help: "Async calls that this server has yet to finish."}),
	}
}

// Collectors returns the Prometheus metrics of async calls.
func (v *Invocations) Collectors() []prometheus.Collector {
	return []prometheus.Collector{v.metrics.accepted, v.metrics.attempts, v.metrics.pending}
}
