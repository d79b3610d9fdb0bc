package apiserver

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/traffic"
)

func (s *server) metrics(r *request) (any, error) {
	s.Metrics.ServeHTTP(r.w, r.Request)
	return nil, nil
}

func (s *server) traffic(r *request) (any, error) {
	return s.Cluster.Traffic(r.Context(), traffic.Query{Namespaces: s.covered(r)}), nil
}

func (s *server) addTraffic(ctx context.Context, report *api.FunctionReport) {
	m := report.Function.Metadata
	recent := s.Cluster.Traffic(ctx, traffic.Query{Namespaces: []string{m.Namespace}, UID: m.UID})
	if len(recent.Functions) > 0 {
		report.LastFailedCall = recent.Functions[0].LastFailedCall
	}
	recent.Functions = nil
	report.Traffic = recent
}
