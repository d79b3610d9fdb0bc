package async

import (
	"context"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// maxAtOnce bounds the bodies that are in memory for one function.
	maxAtOnce = 256
	// followInterval does not grow, since it is also how soon a cluster's first stored call is noticed.
	followInterval = 500 * time.Millisecond
)

// waitingCall is a stored call that is ready, running, or waiting for a retry.
type waitingCall struct {
	ref deliver.Ref
	// timer is set while the call waits for its next attempt.
	timer *time.Timer
	// followers wait for this call to end.
	followers []*waitingCall
}

// revisit says when to come back to a call. The zero value is never.
type revisit struct {
	at time.Time
	// after, if set, is the ID of a call whose end is the time instead.
	after string
}

type functionName struct{ namespace, function string }

// functionQueue holds one function's calls, so that its backlog delays no other function.
type functionQueue struct {
	ready   []*waitingCall
	running int
}

// Dispatcher makes the stored calls. No broker timeout is involved: a call stays
// in the store until it has finished, and only a new leader starts it anew.
type Dispatcher struct {
	manager *trigger.Manager
	calls   *Invocations
	// leading keeps a term from repeating the calls that the one before is finishing.
	leading sync.Mutex
}

// NewDispatcher does no I/O.
func NewDispatcher(manager *trigger.Manager, calls *Invocations) *Dispatcher {
	return &Dispatcher{manager: manager, calls: calls}
}

// term is one period of leadership.
type term struct {
	*Dispatcher
	working sync.WaitGroup

	mu     sync.Mutex
	queues map[functionName]*functionQueue
	known  map[string]*waitingCall
}

// Lead makes stored calls until ctx ends, and then finishes those in flight. Only the leader may call it.
func (d *Dispatcher) Lead(ctx context.Context) {
	d.leading.Lock()
	defer d.leading.Unlock()
	t := &term{Dispatcher: d, queues: map[functionName]*functionQueue{}, known: map[string]*waitingCall{}}
	for logged := ""; ctx.Err() == nil; blocking.Sleep(ctx, followInterval) {
		err := d.calls.Follow(ctx, func(ref deliver.Ref) { t.add(ctx, ref) })
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			d.manager.Logger.Warn("cannot read async calls; retrying", "error", err)
		}
	}
	t.mu.Lock()
	for _, call := range t.known {
		if call.timer != nil {
			call.timer.Stop()
		}
	}
	t.mu.Unlock()
	t.working.Wait()
	d.manager.Sources.Release()
	d.calls.metrics.pending.Set(0)
}

func (t *term) add(ctx context.Context, ref deliver.Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch call := t.known[ref.ID]; {
	case call == nil && ctx.Err() == nil:
		t.known[ref.ID] = &waitingCall{ref: ref}
		t.makeReady(ctx, t.known[ref.ID])
		t.calls.metrics.pending.Inc()
	case call != nil && ref.Replaces(call.ref):
		call.ref = ref
	}
}

// makeReady and advance need mu.
func (t *term) makeReady(ctx context.Context, call *waitingCall) {
	name := functionName{call.ref.Namespace, call.ref.Function}
	if t.queues[name] == nil {
		t.queues[name] = &functionQueue{}
	}
	call.timer, t.queues[name].ready = nil, append(t.queues[name].ready, call)
	t.advance(ctx, name)
}

func (t *term) advance(ctx context.Context, name functionName) {
	q := t.queues[name]
	room, _ := t.manager.Deliverer.Limits(name.namespace, api.FunctionReference{Name: name.function})
	for ; len(q.ready) > 0 && q.running < min(room, maxAtOnce) && ctx.Err() == nil; q.running++ {
		call, ref := q.ready[0], q.ready[0].ref
		q.ready = q.ready[1:]
		t.working.Go(func() { t.release(ctx, name, call, ref, t.step(ctx, ref)) })
	}
	if q.running == 0 && len(q.ready) == 0 {
		delete(t.queues, name)
	}
}

// release frees a call's place in its function's queue. An event that was stored again meanwhile may be for another function.
func (t *term) release(ctx context.Context, name functionName, call *waitingCall, handled deliver.Ref, next revisit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch earlier := t.known[next.after]; {
	case ctx.Err() != nil:
	case earlier != nil:
		earlier.followers = append(earlier.followers, call)
	case !next.at.IsZero():
		call.timer = time.AfterFunc(time.Until(next.at), func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.makeReady(ctx, call)
		})
	case call.ref != handled: // it was stored again meanwhile
		t.makeReady(ctx, call)
	default:
		delete(t.known, handled.ID)
		t.calls.metrics.pending.Dec()
		for _, follower := range call.followers {
			t.makeReady(ctx, follower)
		}
	}
	t.queues[name].running--
	t.advance(ctx, name)
}
