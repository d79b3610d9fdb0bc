package server

import (
	"context"
	"fmt"
	"time"

	"github.com/bivyfn/bivy/internal/access"
	"github.com/bivyfn/bivy/internal/apiserver"
	"github.com/bivyfn/bivy/internal/signing"
)

// scopeReceipt allows nothing: such a token is only the content of an upload's receipt.
const scopeReceipt = "receipt"

// mayBeOpen reports whether the API may serve callers whom nothing identifies.
func (c *APIConfig) mayBeOpen() bool { return isLoopback(c.Address) || c.AllowUnauthenticated }

// openGuard also keeps an API that could check no tokens from starting beyond loopback.
func (s *server) openGuard(ctx context.Context) error {
	if !s.config.has(roleAPI) {
		return nil
	}
	open := s.config.API.mayBeOpen()
	s.guard = access.NewGuard(s.nomad, open, s.log.Named("access"))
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

type apiAccess struct {
	*access.Guard
	signer *signing.Signer
}

func (s *server) access() apiserver.Access { return apiAccess{s.guard, s.signer} }

func (a apiAccess) Receipt(namespace, sum string) []byte {
	return []byte(a.signer.TokenUntil(signing.Claims{Scope: scopeReceipt, Subject: namespace + "/" + sum}, time.Unix(0, 0)))
}
