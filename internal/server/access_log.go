package server

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bivyfn/bivy/internal/observe/accesslog"
)

// AccessLogConfig is the access_log block.
type AccessLogConfig struct {
	// Path is a file or "stdout". Without it there is no log.
	Path string `hcl:"path,optional"`
}

// openAccessLog returns nil if there is to be none.
func (s *server) openAccessLog(l *layer) (*accesslog.Log, error) {
	if s.config.AccessLog.Path == "" {
		return nil, nil
	}
	out, err := accesslog.Open(s.config.AccessLog.Path)
	if err != nil {
		return nil, fmt.Errorf("access_log.path: %w", err)
	}
	log := accesslog.New(out, s.log)
	s.metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "bivy_access_log_dropped_total", Help: "Lines lost to a slow or failing output.",
	}, func() float64 { return float64(log.Dropped()) }))
	l.run(log.Run)
	return log, nil
}
