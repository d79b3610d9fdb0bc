package server

import (
	"fmt"
	"net/http"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bivyfn/bivy/internal/accesslog"
	"github.com/bivyfn/bivy/internal/version"
)

const maxScrapesAtOnce = 4

// AccessLogConfig is the access_log block.
type AccessLogConfig struct {
	// Path is a file or "stdout". Without it there is no log.
	Path string `hcl:"path,optional"`
}

// startMonitoring comes after the roles are made, and before the first call.
func (s *server) startMonitoring(l *layer) error {
	s.metrics.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "bivy_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.String()},
		}, func() float64 { return 1 }),
		s.router.Traffic(), poolCollector{s.scheduler},
	)
	s.metrics.MustRegister(s.invocations.Collectors()...)
	l.run(s.router.Traffic().Run)

	if s.config.AccessLog.Path == "" {
		return nil
	}
	out, err := accesslog.Open(s.config.AccessLog.Path)
	if err != nil {
		return fmt.Errorf("access_log.path: %w", err)
	}
	log := accesslog.New(out, s.log)
	s.router.LogAccess(log)
	s.metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "bivy_access_log_dropped_total", Help: "Lines lost to a slow or failing output.",
	}, func() float64 { return float64(log.Dropped()) }))
	l.run(log.Run)
	return nil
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
