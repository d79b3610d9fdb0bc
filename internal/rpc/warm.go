package rpc

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// warmInterval is shorter than the time for which either side keeps an idle connection.
const warmInterval = 20 * time.Second

var ping = Method[None, None]{Verb: http.MethodGet, Path: "/healthz"}

// KeepWarm keeps a connection open to each of some servers until ctx ends, so that no cold call
// waits for a handshake. It asks for the servers again whenever changed receives a value.
func KeepWarm(ctx context.Context, changed <-chan struct{}, servers func() []Client) {
	var pings sync.WaitGroup
	defer pings.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(warmInterval):
		}
		for _, server := range servers() {
			pings.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, warmInterval)
				defer cancel()
				_, _ = ping.Call(ctx, server, None{}) // a real call dials again, and reports why that fails
			})
		}
	}
}
