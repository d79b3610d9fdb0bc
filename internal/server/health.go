package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

const maxShutdownDelay = 10 * time.Minute

// The stages of a server's life.
const (
	starting int32 = iota
	serving
	stopping
)

// withProbes adds /healthz and /readyz, which take no token and any Host.
func (s *server) withProbes(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch probe := r.Method == http.MethodGet || r.Method == http.MethodHead; {
		case probe && r.URL.Path == "/healthz":
			writeHealth(w, http.StatusOK, "ok")
		case probe && r.URL.Path == "/readyz":
			s.serveReadiness(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// serveReadiness asks neither Consul nor Nomad: their outage must not take every router out of a load balancer.
func (s *server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	switch s.stage.Load() {
	case starting:
		writeHealth(w, http.StatusServiceUnavailable, "starting")
	case serving:
		writeHealth(w, http.StatusOK, "ok")
	case stopping:
		writeHealth(w, http.StatusServiceUnavailable, "stopping")
	}
}

func writeHealth(w http.ResponseWriter, code int, status string) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	jsonhttp.Write(w, code, map[string]string{"status": status})
}

// serveProbes answers probes on the RPC listener from now on. Other requests wait until open is called.
func (s *server) serveProbes(l *layer) (open func(http.Handler)) {
	var handler http.Handler
	opened := make(chan struct{})
	l.run(func(ctx context.Context) error {
		return s.rpc.serve(ctx, s.withProbes(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-opened:
				handler.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		})), s.log)
	})
	return func(h http.Handler) {
		handler = h
		close(opened)
	}
}

// giveNotice turns the server unready when l stops, and holds up the layers
// below for shutdown_delay, so that load balancers turn away first.
func (s *server) giveNotice(l *layer) {
	l.run(func(ctx context.Context) error {
		<-ctx.Done()
		if s.stage.Swap(stopping) == serving {
			delay, _ := s.config.shutdownDelay() // it has been validated
			s.log.Info("stopping", "shutdown_delay", delay)
			s.router.DisableKeepAlives()
			blocking.Sleep(context.WithoutCancel(ctx), delay)
		}
		return nil
	})
}

func (c *Config) shutdownDelay() (time.Duration, error) {
	if c.ShutdownDelay == "" {
		return 0, nil
	}
	delay, err := time.ParseDuration(c.ShutdownDelay)
	if err != nil || delay < 0 || delay > maxShutdownDelay {
		return 0, fmt.Errorf("shutdown_delay: %q is not a duration from 0s to 10m", c.ShutdownDelay)
	}
	return delay, nil
}
