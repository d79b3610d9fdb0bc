package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/observe/traffic"
)

const (
	trafficPath = "/traffic"
	// trafficPatience is how long Consul, and then the other servers, get to answer.
	trafficPatience = time.Second
)

func (s *server) handleMonitoring(mux *http.ServeMux) {
	handleRPC(s, mux, trafficPath, func(_ context.Context, q traffic.Query) (traffic.Recent, error) {
		return s.recentTraffic(q, time.Now()), nil
	})
	mux.Handle("GET /metrics", s.guardMetrics(s.metricsHandler()))
}

func (s *server) recentTraffic(q traffic.Query, now time.Time) traffic.Recent {
	recent := s.router.Traffic().Recent(q, now)
	if slices.Contains(q.Namespaces, api.AllNamespaces) { // the peer may be any namespace's caller
		recent.UntrustedProxy = s.router.UntrustedProxy()
	}
	return recent
}

// Traffic asks every server, not only routers, as the API and triggers make calls too.
func (c cluster) Traffic(ctx context.Context, q traffic.Query) api.Traffic {
	listing, done := context.WithTimeout(ctx, trafficPatience)
	defer done()
	peers, unlisted := c.catalog.Peers(listing, discovery.ServerService)
	peers = slices.DeleteFunc(peers, func(p discovery.Peer) bool { return p.ID == c.id })

	asking, done := context.WithTimeout(ctx, trafficPatience)
	defer done()
	answers, failures := make([]traffic.Recent, len(peers)), make([]error, len(peers))
	var calls sync.WaitGroup
	for i, peer := range peers {
		calls.Go(func() { answers[i], failures[i] = trafficMethod.Call(asking, c.peer(peer.Address), q) })
	}
	calls.Wait()

	now := time.Now()
	merged := traffic.Merge(append(answers, c.recentTraffic(q, now)), now)
	if unlisted != nil {
		merged.Problems = append(merged.Problems, fmt.Sprintf("other servers' calls are missing, as Consul did not list them: %v", unlisted))
	}
	for i, err := range failures {
		if err != nil {
			merged.Problems = append(merged.Problems, fmt.Sprintf("the calls of the server at %s are missing: %s", peers[i].Address, api.AsError(err).Message))
		}
	}
	return merged
}
