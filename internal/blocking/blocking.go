// Package blocking holds the ways in which Bivy's loops wait: Consul's and Nomad's
// blocking queries, retries with backoff, and wake-ups.
package blocking

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"
)

// Watch calls changed with the first result and then with each new one, until
// ctx ends. query must wait for an index above waitIndex, and return its own.
func Watch[T any](ctx context.Context, log hclog.Logger, query func(ctx context.Context, waitIndex uint64) (T, uint64, error), changed func(T)) error {
	retry := NewBackoff()
	var last uint64
	failing := false
	for ctx.Err() == nil {
		result, index, err := query(ctx, last)
		if err != nil {
			if !failing && ctx.Err() == nil {
				log.Warn("watch failed; retrying", "error", err)
			}
			// The server may come back with a lower index, so start afresh.
			failing, last = true, 0
			Sleep(ctx, retry.NextBackOff())
			continue
		}
		failing = false
		retry.Reset()
		// An index of 0 would never block. Any other index is a change, even a lower one.
		if index = max(index, 1); index != last {
			last = index
			changed(result)
		}
	}
	return nil
}

// Retry calls try until it succeeds, and reports false if ctx ended first. It logs only the first failure.
func Retry(ctx context.Context, log hclog.Logger, doing string, try func(context.Context) error) bool {
	delays := NewBackoff()
	for first := true; ; first = false {
		err := try(ctx)
		if err == nil {
			return true
		}
		if first && ctx.Err() == nil {
			log.Warn(doing+" failed; retrying", "error", err)
		}
		if !Sleep(ctx, delays.NextBackOff()) {
			return false
		}
	}
}

// NewBackoff returns the jittered delays for retrying a call to another server.
func NewBackoff() *backoff.ExponentialBackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval = 50 * time.Millisecond
	b.MaxInterval = 2 * time.Second
	return b
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Wake tells a loop that there is work, without waiting for it. The channel needs
// room for one value, which stands for any number of calls.
func Wake(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
	default:
	}
}
