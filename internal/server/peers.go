package server

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/rpc"
)

// peers holds this server's connections to the others.
type peers struct {
	transport *http.Transport
	listed    atomic.Pointer[[]discovery.Peer]
}

// followPeers keeps a connection open to every other server, so that no cold call waits for a handshake.
func (s *server) followPeers(l *layer) {
	changed := make(chan struct{}, 1)
	l.run(func(ctx context.Context) error {
		return s.catalog.WatchPeers(ctx, discovery.ServerService, func(listed []discovery.Peer) {
			s.peers.listed.Store(&listed)
			blocking.Wake(changed)
		})
	})
	l.run(func(ctx context.Context) error {
		defer s.peers.transport.CloseIdleConnections()
		rpc.KeepWarm(ctx, changed, func() (others []rpc.Client) {
			for _, peer := range s.peers.list() {
				if peer.ID != s.id {
					others = append(others, s.peer(peer.Address))
				}
			}
			return others
		})
		return nil
	})
}

func (p *peers) list() []discovery.Peer {
	if listed := p.listed.Load(); listed != nil {
		return *listed
	}
	return nil
}

// peerURL is plain only for a server of a release that cannot do better, during an upgrade. Consul
// says which those are, so nobody on the network can turn encryption off by failing a handshake.
func (s *server) peerURL(address string) string {
	listed := slices.DeleteFunc(slices.Clone(s.peers.list()), func(p discovery.Peer) bool { return p.Address != address })
	// A server that died stays listed for a while beside its successor.
	capable := len(listed) == 0 || slices.ContainsFunc(listed, func(p discovery.Peer) bool { return p.EncryptsRPC || p.TLS })
	return baseURL(address, capable || s.config.TLS != nil)
}

// ownURL is where workers and builds reach this server.
func (s *server) ownURL() string { return baseURL(s.rpc.address, true) }
