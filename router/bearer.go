package router

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
	"sync"

	"github.com/bivyfn/bivy/api"
)

// Keys looks up the bearer keys of routes.
type Keys interface {
	// Hold keeps a key in memory, and up to date, until release is called. It does not block.
	Hold(namespace string, ref api.SecretRef) (release func())
	// Key returns a key's value, and does no I/O if it is in memory.
	Key(ctx context.Context, namespace string, ref api.SecretRef) (string, error)
}

// heldKeys has each protected route's key read before its first call.
type heldKeys struct {
	keys Keys

	mu       sync.Mutex
	releases map[api.Key]func()
}

// set takes nil for a deleted route.
func (h *heldKeys) set(key api.Key, r *api.Route) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The old hold ends last, so that an unchanged key stays in memory.
	if release := h.releases[key]; release != nil {
		delete(h.releases, key)
		defer release()
	}
	if r != nil && r.Spec.BearerKey != "" && h.keys != nil {
		h.releases[key] = h.keys.Hold(r.Metadata.Namespace, r.Spec.BearerKey)
	}
}

func (h *heldKeys) releaseAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, release := range h.releases {
		release()
	}
	clear(h.releases)
}

// authorize checks the caller's token against the route's key, and takes it off the request.
func (c *call) authorize() *failure {
	ref, keys := c.route.spec.BearerKey, c.router.config.Keys
	if ref == "" {
		return nil
	}
	token := bearerToken(c.req.Header)
	if token == "" {
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="bivy"`)
		return errUnauthorized
	}
	if keys == nil {
		return errNoKey
	}
	key, err := keys.Key(c.req.Context(), c.route.namespace, ref)
	if err != nil {
		c.router.config.Logger.Debug("no bearer key", "namespace", c.route.namespace, "route", c.route.name, "error", err)
		return errNoKey
	}
	// Hashes have one length, so the time taken does not tell the key's.
	given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(key))
	if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 {
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="bivy", error="invalid_token"`)
		return errUnauthorized
	}
	delete(c.req.Header, "Authorization")
	return nil
}

// bearerToken is "" unless there is exactly one Authorization header, of the Bearer scheme.
func bearerToken(header http.Header) string {
	if given := header["Authorization"]; len(given) == 1 {
		if scheme, token, _ := strings.Cut(given[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.Trim(token, " \t")
		}
	}
	return ""
}
