package scheduler

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/internal/workerapi"
)

const (
	// evictAfter is how long an instance must have been idle to give up its place to a load.
	evictAfter    = 2 * time.Second
	evictInterval = time.Second
	// maxConsulted bounds the workers that are asked before one round of evictions.
	maxConsulted = 2 * maxStarting
	// crowdedPercent of its memory is where an allocation sheds instances, before the kernel does.
	crowdedPercent = 95
)

// relieve stops the longest-idle instances of an allocation whose functions
// have outgrown it since they were placed. It needs a fresh report.
func (s *Scheduler) relieve(a *allocation) {
	if a.outdated() || !s.mayStop() {
		return
	}
	over := a.memoryUsed - a.pool.vacancy().limit*crowdedPercent/100
	if over <= 0 {
		return
	}
	staying := 0
	for _, inst := range a.instances {
		if inst.phase == workerapi.Draining {
			over -= inst.memory
		} else {
			staying++
		}
	}
	for _, inst := range longestIdleFirst(slices.Collect(maps.Values(a.instances))) {
		// The last one stays: it would fit no better elsewhere.
		if over > 0 && staying > 1 && s.spare(inst) {
			over -= inst.memory
			staying--
			s.stopIdle(inst)
		}
	}
}

// longestIdleFirst drops the busy instances from list, and sorts the rest.
func longestIdleFirst(list []*instance) []*instance {
	list = slices.DeleteFunc(list, func(inst *instance) bool { return inst.idleSince.IsZero() })
	slices.SortFunc(list, func(a, b *instance) int { return a.idleSince.Compare(b.idleSince) })
	return list
}

// evict makes room when loads wait and the cluster has none for another allocation.
func (s *Scheduler) evict(p *pool, now time.Time) {
	if p.queue.waiting == 0 || p.evicting || now.Sub(p.lastEviction) < evictInterval || !p.blocked().Exhausted {
		return
	}
	// A worker's last report may be seconds old, and the instance in use since.
	asked := map[*allocation]workerapi.Client{}
	for _, inst := range s.evictable(p) {
		if len(asked) < maxConsulted {
			asked[inst.allocation] = inst.allocation.worker
		}
	}
	p.evicting = true
	s.spawn(func(ctx context.Context) {
		s.refreshIdleness(ctx, asked)
		s.locked(func() {
			p.evicting, p.lastEviction = false, time.Now()
			if s.mayStop() && p.env != nil && p.blocked().Exhausted {
				s.makeRoom(p, asked, time.Now())
			}
		})
	})
}

// evictable lists the idle instances whose end could make room in p, longest idle first.
func (s *Scheduler) evictable(p *pool) []*instance {
	var idle []*instance
	var cpu, memory int
	for _, inst := range s.instances {
		// Another pool's instance makes room only if its allocation goes with it.
		holder := inst.allocation.pool
		helps := holder == p || inst.allocation.spent && holder.env != nil
		if helps && !inst.idleSince.IsZero() && s.spare(inst) {
			idle = append(idle, inst)
			cpu, memory = cpu+holder.env.Spec.Resources.CPU, memory+holder.env.Spec.Resources.Memory
		}
	}
	// An environment that is too large to fit anyway must not cost others their instances.
	if need := p.env.Spec.Resources; cpu < need.CPU || memory < need.Memory {
		return nil
	}
	return longestIdleFirst(idle)
}

func (s *Scheduler) refreshIdleness(ctx context.Context, workers map[*allocation]workerapi.Client) {
	ctx, cancel := context.WithTimeout(ctx, longestPoll)
	defer cancel()
	var asking sync.WaitGroup
	for a, worker := range workers {
		asking.Go(func() {
			state, _ := worker.State(ctx, 0, 0) // a silent worker has no instance that is known to be idle
			s.locked(func() {
				for _, inst := range a.instances {
					inst.idleSince = time.Time{}
				}
				for _, seen := range state.Instances {
					if inst := a.instances[seen.ID]; inst != nil {
						inst.idleSince = idleSince(seen, time.Now())
					}
				}
			})
		})
	}
	asking.Wait()
}

func (s *Scheduler) makeRoom(p *pool, asked map[*allocation]workerapi.Client, now time.Time) {
	wanted := min(p.queue.waiting, maxStarting) - p.coming()
	idle := s.evictable(p)
	for _, inst := range idle {
		if _, fresh := asked[inst.allocation]; fresh && wanted > 0 && now.Sub(inst.idleSince) >= evictAfter && s.spare(inst) {
			wanted--
			s.stopIdle(inst)
		}
	}
	if len(idle) == 0 && p.coming() == 0 {
		s.rebalance(p)
	}
}

// rebalance takes a busy instance from the version that has the most in p, for
// one that has calls and no instance at all. Calls in flight finish first.
func (s *Scheduler) rebalance(p *pool) {
	var starved []*version
	var victim *instance
	most, stopping := 1, 0
	for _, v := range s.versions {
		if v.queuedIn == p && v.starved() {
			starved = append(starved, v)
		}
		ready := v.count(workerapi.Ready)
		for _, inst := range slices.Backward(v.instances) {
			switch {
			case inst.allocation.pool != p:
			case inst.phase == workerapi.Draining:
				stopping++
			case inst.phase == workerapi.Ready && !inst.doomed && ready > most && ready > s.minimum(v):
				victim, most = inst, ready
			}
		}
	}
	for _, v := range starved {
		p.queue.owed.push(v)
	}
	if victim != nil && len(starved) > stopping {
		s.drain(victim)
	}
}
