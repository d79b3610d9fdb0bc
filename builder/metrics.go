package builder

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// metrics describes one term's builds.
type metrics struct {
	finished *prometheus.CounterVec
	duration prometheus.Histogram
}

func newMetrics() metrics {
	m := metrics{
		finished: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "bivy_builds_total", Help: "Finished builds."}, []string{"result"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "bivy_build_duration_seconds", Help: "Time that finished builds took, without their wait in the queue.",
			Buckets: []float64{1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800},
		}),
	}
	for _, result := range []string{"succeeded", "failed", "reused"} {
		m.finished.WithLabelValues(result)
	}
	return m
}

func (m *manager) collectors() []prometheus.Collector {
	gauge := func(name, help string, read func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			m.mu.Lock()
			defer m.mu.Unlock()
			return float64(read())
		})
	}
	return []prometheus.Collector{
		m.metrics.finished, m.metrics.duration,
		gauge("bivy_builds_running", "Builds under way.", func() int { return m.running }),
		gauge("bivy_builds_waiting", "Builds that wait for their turn.", func() (waiting int) {
			for _, b := range m.builds {
				if b.cancel == nil {
					waiting++
				}
			}
			return waiting
		}),
	}
}

func (t *turn) count(result string) {
	if t.started {
		t.metrics.duration.Observe(time.Since(t.began).Seconds())
	} else if result == "succeeded" {
		result = "reused"
	}
	t.metrics.finished.WithLabelValues(result).Inc()
}
