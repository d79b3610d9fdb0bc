package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/bivyfn/bivy/internal/blocking"
)

// purgeHold outlasts the time that Nomad gives a worker to stop.
const purgeHold = 6 * time.Minute

// watchDrains follows node drains, since Nomad leaves batch allocations where they
// are until a drain's deadline. It returns after the first answer, even a refusal.
func (s *Scheduler) watchDrains(ctx context.Context) bool {
	answered := make(chan struct{})
	first := sync.OnceFunc(func() { close(answered) })
	query := func(ctx context.Context, index uint64) (map[string]bool, uint64, error) {
		draining, index, err := s.jobs.DrainingNodes(ctx, index)
		if err != nil {
			first()
		}
		return draining, index, err
	}
	s.tasks.Go(func() {
		// It retries every error, and returns only when ctx ends.
		_ = blocking.Watch(ctx, s.log, query, func(draining map[string]bool) {
			s.locked(func() { s.drainsChanged(draining) })
			first()
			blocking.Sleep(ctx, tickInterval) // a large cluster's list is long, and changes often
		})
	})
	select {
	case <-answered:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *Scheduler) drainsChanged(draining map[string]bool) {
	s.draining = draining
	for _, a := range s.allocations {
		s.noteDrain(a)
	}
	s.drainChange.fire()
}

func (s *Scheduler) noteDrain(a *allocation) {
	if draining := s.draining[a.nodeID]; draining != a.draining {
		a.draining = draining
		s.reconsider(a)
	}
}

// reconsider has the next tick look at the versions that an allocation holds.
func (s *Scheduler) reconsider(a *allocation) {
	for _, inst := range a.instances {
		s.ticking[inst.version] = struct{}{}
	}
}

// stopDuringDrains stops a job and waits for the drains to end, if there are any. Nomad does
// not notice that a purged job's allocation has ended, and would drain on until the deadline.
func (s *Scheduler) stopDuringDrains(ctx context.Context, a *allocation) {
	giveUp := time.Now().Add(purgeHold)
	for stopped := false; time.Now().Before(giveUp); {
		var draining bool
		var changed <-chan struct{}
		s.locked(func() {
			draining = s.draining[a.nodeID] || a.nodeID == "" && len(s.draining) > 0
			changed = s.drainChange.next()
		})
		if !draining {
			return
		}
		if !stopped {
			stopped = s.whileConfirmed(ctx, "stopping a job", func(ctx context.Context) error { return s.jobs.Stop(ctx, a.job) })
		}
		if s.pause(ctx, changed, time.Until(giveUp)) != nil {
			return
		}
	}
}
