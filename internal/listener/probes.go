package listener

import (
	"net/http"
	"sync/atomic"

	"github.com/bivyfn/bivy/internal/jsonhttp"
)

// The stages of a server's life.
const (
	starting int32 = iota
	serving
	stopping
)

// Probes answers /healthz and /readyz. Its zero value is a server that is starting.
//
// Readiness asks neither Consul nor Nomad: their outage must not take every router out of a load balancer.
type Probes struct{ stage atomic.Int32 }

// SetReady reports false if the server is stopping already.
func (p *Probes) SetReady() bool { return p.stage.CompareAndSwap(starting, serving) }

// SetStopping turns the server unready for good.
func (p *Probes) SetStopping() (wasReady bool) { return p.stage.Swap(stopping) == serving }

// Wrap adds the probes to a handler. They take no token and any Host.
func (p *Probes) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch probe, stage := r.Method == http.MethodGet || r.Method == http.MethodHead, p.stage.Load(); {
		case !probe || r.URL.Path != "/healthz" && r.URL.Path != "/readyz":
			next.ServeHTTP(w, r)
		case r.URL.Path == "/healthz" || stage == serving:
			writeProbe(w, http.StatusOK, "ok")
		case stage == starting:
			writeProbe(w, http.StatusServiceUnavailable, "starting")
		default:
			writeProbe(w, http.StatusServiceUnavailable, "stopping")
		}
	})
}

func writeProbe(w http.ResponseWriter, code int, status string) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	jsonhttp.Write(w, code, map[string]string{"status": status})
}

// Deferred returns a handler whose requests wait until open gives it the real one. So probes can be answered first.
func Deferred() (waiting http.Handler, open func(http.Handler)) {
	var handler http.Handler
	opened := make(chan struct{})
	waiting = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-opened:
			handler.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	return waiting, func(h http.Handler) {
		handler = h
		close(opened)
	}
}
