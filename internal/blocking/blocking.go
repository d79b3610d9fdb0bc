// Package blocking holds the ways in which Bivy's loops wait: Consul's and Nomad's
// blocking queries, retries with backoff, and wake-ups.
package blocking

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Watch calls changed with the first result and then with each new one, until
// ctx ends. query must wait for an index above waitIndex, and return its own.
func Watch[T any](ctx context.Context, log hclog.Logger, query func(ctx context.Context, waitIndex uint64) (T, uint64, error), changed func(T)) error {
	var last uint64
	next := func(ctx context.Context) error {
		result, index, err := query(ctx, last)
		if err != nil {
			// The server may come back with a lower index, so start afresh.
			last = 0
			return err
		}
		// An index of 0 would never block. Any other index is a change, even a lower one.
		if index = max(index, 1); index != last {
			last = index
			changed(result)
		}
		return nil
	}
	for ctx.Err() == nil {
		Retry(ctx, log, "watch", next)
	}
	return nil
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
