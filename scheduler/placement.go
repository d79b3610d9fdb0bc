package scheduler

import (
	"slices"
	"time"
)

const (
	// refillDelay keeps Nomad's work on a refill from competing with the cold call that caused it.
	refillDelay = 50 * time.Millisecond
	// evictAfter is how long an instance must have been idle to give up its place.
	evictAfter    = 2 * time.Second
	evictInterval = time.Second
)

// queueLoads sets how many loads a version waits for in p, and starts those that have room.
func (s *Scheduler) queueLoads(v *version, p *pool, loads int, now time.Time) {
	if loads == 0 {
		if v.queued > 0 {
			v.queuedIn.queue.set(v, 0)
		}
		return
	}
	v.queuedIn = p
	p.queue.set(v, loads)
	if s.place(p, now); p.queue.waiting > 0 {
		s.grow(p, now)
	}
}

// place starts waiting loads for as long as there is room.
func (s *Scheduler) place(p *pool, now time.Time) {
	for p.queue.waiting > 0 {
		a := p.fullestWithRoom()
		if a == nil {
			return
		}
		s.startLoad(p.queue.take(), a, now)
		p.lastPlaced = now
		if p.refillAt.IsZero() {
			p.refillAt = now.Add(refillDelay)
		}
	}
}

// fullestWithRoom packs functions tightly, so that spare allocations empty and can stop.
func (p *pool) fullestWithRoom() (best *allocation) {
	for _, a := range p.allocations {
		if (best == nil || len(a.instances) > len(best.instances)) && a.room() > 0 {
			best = a
		}
	}
	return best
}

// evict stops the longest-idle instances when loads wait and the cluster has no room for another allocation.
func (s *Scheduler) evict(p *pool, now time.Time) {
	if p.queue.waiting == 0 || now.Sub(p.lastEviction) < evictInterval || !p.blocked().Exhausted {
		return
	}
	p.lastEviction = now
	var idle []*instance
	var cpu, memory int
	for _, inst := range s.instances {
		// Another pool's instance makes room only if its allocation goes with it.
		holder := inst.allocation.pool
		helps := holder == p || inst.allocation.spent && holder.env != nil
		if helps && !inst.idleSince.IsZero() && now.Sub(inst.idleSince) >= evictAfter {
			idle = append(idle, inst)
			cpu, memory = cpu+holder.env.Spec.Resources.CPU, memory+holder.env.Spec.Resources.Memory
		}
	}
	// An environment that is too large to fit anyway must not cost others their instances.
	if need := p.env.Spec.Resources; cpu < need.CPU || memory < need.Memory {
		return
	}
	slices.SortFunc(idle, func(a, b *instance) int { return a.idleSince.Compare(b.idleSince) })
	wanted := min(p.queue.waiting, maxStarting) - p.coming()
	for _, inst := range idle {
		if wanted > 0 && s.spare(inst) {
			wanted--
			s.drain(inst)
		}
	}
}
