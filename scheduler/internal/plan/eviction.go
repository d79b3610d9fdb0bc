package plan

import (
	"slices"
	"time"
)

const (
	// evictAfter is how long an instance must have been idle to give up its place to a load.
	evictAfter    = 2 * time.Second
	evictInterval = time.Second
	// maxCandidates bounds the instances whose workers are asked before one round of evictions.
	maxCandidates = 2 * maxStarting
)

// eviction is a pool's round of making room. A worker's last report may be
// seconds old, and the instance in use since, so a round begins with probes.
type eviction struct {
	probed     []*allocation
	unanswered int
	nextAt     time.Time
}

// evict makes room when loads wait and the cluster has none for another allocation.
func (c *Core) evict(p *pool) {
	round := &p.eviction
	if p.queue.waiting == 0 || round.unanswered > 0 || !p.blocked().Exhausted || p.task.until(round.nextAt) {
		return
	}
	for _, inst := range c.candidates(p) {
		if a := inst.allocation; !slices.Contains(round.probed, a) {
			round.probed = append(round.probed, a)
			round.unanswered++
			c.emit(Probe{Job: a.job, Pool: p.key})
		}
	}
	if round.unanswered == 0 {
		c.endEviction(p)
	}
}

// helps reports whether the end of an instance would make room in p. Another pool's does only if its allocation goes with it.
func helps(inst *instance, p *pool) bool {
	a := inst.allocation
	return a.pool == p || a.spent && a.pool.env != nil
}

// candidates lists the first few of the idle instances whose end could make room in p, longest idle first.
func (c *Core) candidates(p *pool) (list []*instance) {
	// An environment that is too large to fit anyway must not cost others their instances.
	lack := p.env.Spec.Resources
	enough := func() bool { return lack.CPU <= 0 && lack.Memory <= 0 }
	for _, idle := range []*ranking[*instance]{&p.idleShared, &c.idleAlone} {
		taken := 0
		for inst := range idle.ascending() {
			if taken >= maxCandidates && enough() {
				break
			}
			if helps(inst, p) {
				freed := inst.allocation.pool.env.Spec.Resources
				lack.CPU, lack.Memory = lack.CPU-freed.CPU, lack.Memory-freed.Memory
				list, taken = append(list, inst), taken+1
			}
		}
	}
	if !enough() {
		return nil
	}
	return longestIdleFirst(list)[:min(len(list), maxCandidates)]
}

func (e Probed) apply(c *Core) {
	if a := c.allocations[e.Job]; a != nil {
		for _, inst := range a.instances {
			inst.idle = false // a silent worker has no instance that is known to be idle
			c.rankIdle(inst)
		}
		for _, seen := range e.Instances {
			if inst := c.instances[seen.ID]; inst != nil && inst.allocation == a {
				c.noteIdleness(inst, seen)
			}
		}
	}
	p := c.pools[e.Pool]
	if p.eviction.unanswered--; p.eviction.unanswered == 0 {
		c.endEviction(p)
	}
}

func (c *Core) endEviction(p *pool) {
	probed := p.eviction.probed
	p.eviction = eviction{nextAt: c.now.Add(evictInterval)}
	p.task.touch()
	if !c.mayStop() || p.env == nil || !p.blocked().Exhausted {
		return
	}
	if len(c.candidates(p)) == 0 {
		c.rebalance(p)
		return
	}
	var fresh []*instance
	for _, a := range probed {
		fresh = append(fresh, a.instances...)
	}
	wanted := min(p.queue.waiting, maxStarting) - p.coming.len()
	for _, inst := range longestIdleFirst(fresh) {
		if wanted > 0 && helps(inst, p) && c.now.Sub(inst.idleSince) >= evictAfter && c.spare(inst) {
			wanted--
			c.unload(inst, unloadingIfIdle)
		}
	}
}

// rebalance takes a busy instance from the version that has the most in p, for
// one that has calls and no instance at all. Calls in flight finish first.
func (c *Core) rebalance(p *pool) {
	if p.coming.len() > 0 {
		return
	}
	p.queue.favourStarved()
	v := p.largest.first()
	if v == nil || p.queue.starved.len() <= p.instances.stopping() {
		return
	}
	for _, inst := range slices.Backward(v.instances) {
		if inst.state == ready && inst.allocation.pool == p {
			c.unload(inst, unloading)
			return
		}
	}
}
