package trigger

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

// metrics counts what triggers do.
type metrics struct {
	deliveries, givenUp *prometheus.CounterVec
	states              *prometheus.GaugeVec
	deadLetters         prometheus.Gauge
}

func newMetrics() *metrics {
	return &metrics{
		deliveries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bivy_trigger_deliveries_total", Help: "Calls that timers, queues and watches made."}, []string{"kind", "result"}),
		givenUp: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bivy_given_up_total", Help: "Messages, changes and async calls that were given up on."}, []string{"kind"}),
		states: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "bivy_triggers", Help: "Timers, queues and watches that this server runs."}, []string{"kind", "state"}),
		deadLetters: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "bivy_dead_letters", Help: "Dead letters that are stored, on the server that leads the triggers."}),
	}
}

// Collectors returns the Prometheus metrics.
func (m *Manager) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.metrics.deliveries, m.metrics.givenUp, m.metrics.states, m.metrics.deadLetters}
}

func (m *metrics) delivered(kind api.Kind, err error) {
	result := "succeeded"
	if err != nil {
		result = "failed"
	}
	m.deliveries.WithLabelValues(string(kind), result).Inc()
}

// moved notes a change of state. A trigger that is not run has the state "".
func (m *metrics) moved(kind api.Kind, from, to api.TriggerState) {
	if from == to {
		return
	}
	if from != "" {
		m.states.WithLabelValues(string(kind), string(from)).Dec()
	}
	if to != "" {
		m.states.WithLabelValues(string(kind), string(to)).Inc()
	}
}

func (m *metrics) gaveUp(call *deliver.Call) {
	kind := "async"
	if call.Trigger != nil {
		kind = string(call.Trigger.Kind)
	}
	m.givenUp.WithLabelValues(kind).Inc()
}
