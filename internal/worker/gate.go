package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/internal/workerapi"
)

const maxWaiters = 4096

// waiter is a caller in a gate's queue. It receives one verdict.
type waiter chan workerapi.Verdict

// gate hands out an instance's slots, first in first out.
type gate struct {
	limit int
	// drained is closed once the gate is closed and every slot is back.
	drained chan struct{}

	mu        sync.Mutex
	taken     int
	queue     []waiter
	closed    bool
	idleSince time.Time
}

func newGate(limit int) *gate {
	return &gate{limit: limit, drained: make(chan struct{}), idleSince: time.Now()}
}

// enter returns a verdict or, to a caller that must wait for one, its place in the queue.
func (g *gate) enter(wait bool) (workerapi.Verdict, waiter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return workerapi.Gone, nil
	case g.taken < g.limit:
		g.taken++
		return workerapi.Admitted, nil
	case !wait || len(g.queue) >= maxWaiters:
		return workerapi.Busy, nil
	}
	t := make(waiter, 1)
	g.queue = append(g.queue, t)
	return 0, t
}

// leave gives a slot back. It passes straight to the first waiter, so that no newcomer overtakes.
func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queue) > 0 {
		g.queue[0] <- workerapi.Admitted
		g.queue = g.queue[1:]
		return
	}
	if g.taken--; g.taken == 0 {
		g.idleSince = time.Now()
		if g.closed {
			close(g.drained)
		}
	}
}

// abandon removes a waiter whose verdict has not been read, and gives back any slot that it won.
func (g *gate) abandon(t waiter) {
	g.mu.Lock()
	place := slices.Index(g.queue, t)
	if place >= 0 {
		g.queue = slices.Delete(g.queue, place, place+1)
	}
	g.mu.Unlock()
	if place < 0 && <-t == workerapi.Admitted {
		g.leave()
	}
}

// close turns away the waiters and all who come later.
func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closeLocked()
}

// closeIfIdle closes the gate unless a slot is taken, and reports whether it is closed.
func (g *gate) closeIfIdle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.taken == 0 {
		g.closeLocked()
	}
	return g.closed
}

func (g *gate) closeLocked() {
	if g.closed {
		return
	}
	g.closed = true
	for _, t := range g.queue {
		t <- workerapi.Gone
	}
	g.queue = nil
	if g.taken == 0 {
		close(g.drained)
	}
}

// resetIdle keeps the time spent loading from counting as idle.
func (g *gate) resetIdle() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.idleSince = time.Now()
}

func (g *gate) usage() (taken int, idle time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.taken > 0 {
		return g.taken, 0
	}
	return 0, time.Since(g.idleSince)
}
