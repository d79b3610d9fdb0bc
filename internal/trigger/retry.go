package trigger

import (
	"context"
	"net/http"
	"time"
)

// stopGrace is how long running calls may go on when a queue or watch is changed, or its server stops.
const stopGrace = 5 * time.Second

// pauses are the waits between failed attempts at one event. They double from first to longest.
type pauses struct{ first, longest time.Duration }

var (
	// eventPauses are short, since a message or a change holds up those behind it.
	eventPauses = pauses{500 * time.Millisecond, 30 * time.Second}
	asyncPauses = pauses{time.Second, 5 * time.Minute}
)

// after is the wait that follows a failure, counted from 1.
func (p pauses) after(failures int) time.Duration {
	return min(p.first<<min(max(failures-1, 0), 16), p.longest)
}

// unreached reports whether the call certainly did not reach the function, and may later.
func (r *reply) unreached() bool {
	switch r.reason() {
	case "queue_full", "no_capacity", "not_ready":
		return true
	}
	return false
}

// rejected reports whether the function itself refused the call, and would again.
func (r *reply) rejected() bool {
	return r.reason() == "" && r.status >= http.StatusBadRequest && r.status < http.StatusInternalServerError &&
		r.status != http.StatusRequestTimeout && r.status != http.StatusTooManyRequests
}

// withGrace returns a context that ends stopGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abort) })
	return work, func() { detach(); abort() }
}
