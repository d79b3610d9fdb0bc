package server

import (
	"net/http"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bivyfn/bivy/internal/version"
)

const maxScrapesAtOnce = 4

// startMonitoring comes after the roles are made, and before the first call.
func (s *server) startMonitoring(l *layer) {
	s.metrics.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "bivy_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()},
		}, func() float64 { return 1 }),
		s.router.Traffic(), poolCollector{s.scheduler},
	)
	s.metrics.MustRegister(s.invocations.Collectors()...)
	l.run(s.router.Traffic().Run)
}

// expose publishes a leader's metrics until withdraw is called.
func (s *server) expose(metrics []prometheus.Collector) (withdraw func()) {
	s.metrics.MustRegister(metrics...)
	return func() {
		for _, m := range metrics {
			s.metrics.Unregister(m)
		}
	}
}

func (s *server) metricsHandler() http.Handler {
	return promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapesAtOnce, ErrorHandling: promhttp.ContinueOnError,
		ErrorLog: s.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	})
}
