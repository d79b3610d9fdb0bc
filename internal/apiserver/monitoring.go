package apiserver

import (
	"github.com/bivyfn/bivy/internal/observe/traffic"
)

func (s *server) metrics(r *request) (any, error) {
	s.Metrics.ServeHTTP(r.w, r.Request)
	return nil, nil
}

func (s *server) traffic(r *request) (any, error) {
	return s.Traffic(r.Context(), traffic.Query{Namespaces: s.covered(r)}), nil
}
