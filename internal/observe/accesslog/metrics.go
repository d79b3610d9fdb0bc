package accesslog

import "github.com/prometheus/client_golang/prometheus"

// Collector returns the log's Prometheus metric.
func (l *Log) Collector() prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "bivy_access_log_dropped_total", Help: "Lines lost to a slow or failing output.",
	}, func() float64 { return float64(l.Dropped()) })
}
