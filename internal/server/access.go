package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/access"
	"github.com/bivyfn/bivy/internal/apiserver"
	"github.com/bivyfn/bivy/internal/jsonhttp"
	"github.com/bivyfn/bivy/internal/signing"
)

// scopeReceipt allows nothing: such a token is only the content of an upload's receipt.
const scopeReceipt = "receipt"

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

// guardMetrics asks what the API does, since function code can reach the RPC listener and metrics name every namespace's functions.
func (s *server) guardMetrics(next http.Handler) http.Handler {
	if s.config.RPC.PublicMetrics {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := s.guard.Identify(r.Context(), cmp.Or(r.Header.Get(api.TokenHeader), jsonhttp.Token(r)))
		if err == nil {
			err = caller.Require(api.AllNamespaces, access.ListJobs, access.ReadJob)
		}
		if err != nil {
			jsonhttp.WriteError(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

type apiAccess struct {
	*access.Guard
	signer *signing.Signer
}

func (s *server) access() apiserver.Access { return apiAccess{s.guard, s.signer} }

func (a apiAccess) Receipt(namespace, sum string) []byte {
	return []byte(a.signer.TokenUntil(signing.Claims{Scope: scopeReceipt, Subject: namespace + "/" + sum}, time.Unix(0, 0)))
}
