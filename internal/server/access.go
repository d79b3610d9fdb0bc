package server

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/bivyfn/bivy/internal/access"
)

// mayBeOpen reports whether the API may serve callers whom nothing identifies.
func (c *APIConfig) mayBeOpen() bool { return isLoopback(c.Address) || c.AllowUnauthenticated }

// openGuard also keeps an API that could check no tokens from starting beyond loopback.
func (s *server) openGuard(ctx context.Context) error {
	// Without the API, the guard has only the metrics to keep.
	open := s.config.API.mayBeOpen() || !s.config.has(roleAPI)
	s.guard = access.NewGuard(s.nomad, open, s.log.Named("access"))
	if !s.config.has(roleAPI) {
		return nil
	}
	switch enabled, err := s.guard.Enabled(ctx); {
	case err != nil:
		// The other roles must start during an outage.
		s.log.Warn("the API refuses requests until Nomad tells whether its ACLs are on", "error", err)
	case !enabled && !open:
		return fmt.Errorf("api.address: Nomad's ACLs are off, so anyone who reaches %q could run code in the cluster; "+
			"turn them on, use a loopback address, or set api.allow_unauthenticated", s.config.API.Address)
	}
	return nil
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
