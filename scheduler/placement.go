package scheduler

import "time"

// refillDelay keeps Nomad's work on a refill from competing with the cold call that caused it.
const refillDelay = 50 * time.Millisecond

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
		v := p.queue.take()
		s.startLoad(v, a, now)
		if len(v.backlogs) > 0 && v.failure == nil { // releases and retries say nothing about calls to come
			p.burst.note(p.loading, now)
		}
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
