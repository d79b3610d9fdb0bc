package server

import (
	"context"
	"fmt"
	"time"

	"github.com/bivyfn/bivy/internal/access"
)

// mayBeOpen reports whether the API may serve callers whom nothing identifies.
func (c *APIConfig) mayBeOpen() bool { return isLoopback(c.Address) || c.AllowUnauthenticated }

// checkExposure keeps an API that can check no tokens on loopback.
func (s *server) checkExposure(ctx context.Context) error {
	if !s.config.has(roleAPI) || s.config.API.mayBeOpen() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	enabled, err := access.Enabled(ctx, s.nomad)
	if err != nil {
		return fmt.Errorf("api.address: cannot tell whether Nomad's ACLs are on: %w", err)
	}
	if !enabled {
		return fmt.Errorf("api.address: Nomad's ACLs are off, so anyone who reaches %q could run code in the cluster; "+
			"turn them on, use a loopback address, or set api.allow_unauthenticated", s.config.API.Address)
	}
	return nil
}
