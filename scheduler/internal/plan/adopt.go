package plan

import (
	"slices"
	"time"
)

const (
	// adoptionLimit is how long a slow worker can hold up a new leader. Its instances are adopted when it answers.
	adoptionLimit = 10 * time.Second
	sweepInterval = 30 * time.Second
)

// adoption learns what is running, and only then lets the term lead.
type adoption struct {
	task     *task
	deadline time.Time
	// unheard holds the running tasks whose workers have neither answered nor failed to.
	unheard ranking[*allocation]
}

// sweep lists Nomad's jobs now and then, and takes on those that are not known: a predecessor's,
// or one whose dispatch lost its reply. Reconciling then uses it or removes it.
type sweep struct {
	task    *task
	request attempt
	askedAt time.Time
	// completed counts the lists that came.
	completed int
	purged    []*allocation // oldest first
	// verified ranks the pools by when Nomad last had their own job as it was registered.
	verified ranking[*pool]
}

func (Start) apply(c *Core) { c.sweep.task.touch() }

func (c *Core) reconcileSweep() {
	if s := &c.sweep; s.request.due(s.task) {
		s.request.inFlight, s.askedAt = true, c.now
		c.emit(ListJobs{})
	}
}

func (e JobListed) apply(c *Core) {
	if !e.Dispatched {
		c.poolJobListed(c.pool(e.Pool), e.Meta.Digest)
		return
	}
	a := c.allocations[e.Job]
	if a == nil {
		if a = c.track(c.pool(e.Pool), e.Job, e.Meta, found); e.Dead && a.inPool() {
			c.stopAllocation(a)
		}
	}
	if !e.Dead {
		a.aliveAt = c.sweep.askedAt
	}
	// The pool's job was not what this leader took it for when it dispatched.
	if a.meta.Digest != e.Meta.Digest && a.inPool() {
		a.meta.Digest = e.Meta.Digest
		a.touchVersions()
		c.rankAllocation(a)
	}
}

func (c *Core) poolJobListed(p *pool, digest string) {
	if c.phase < leading {
		p.registered = digest
	}
	if p.job == absent {
		p.job = present
	}
	if digest == p.registered {
		c.jobVerified(p)
	} else if c.unverified(p) {
		p.registered = "" // at once, or the allocations that this list shows to be outdated would be replaced by their like
	}
	p.task.touch()
}

// unverified is for a pool whose job an operator has removed, or a deposed leader has replaced with an older one.
// A leader that is out of touch leaves the job be, since it may be the one that is deposed.
func (c *Core) unverified(p *pool) bool { return p.verifiedAt.Before(c.sweep.askedAt) && c.confirmed }

func (c *Core) jobVerified(p *pool) {
	p.verifiedAt = c.now
	c.sweep.verified.set(p, c.rankOf(c.now))
}

func (e JobsListed) apply(c *Core) {
	s := &c.sweep
	if s.task.touch(); e.Err != nil {
		c.failed(&s.request, "listing Nomad's jobs", e.Err)
		return
	}
	s.request = attempt{notBefore: c.now.Add(sweepInterval)}
	// Placements are read after the jobs, so that they are complete for each job that was listed.
	if s.completed++; s.completed == 1 {
		c.emit(WatchNomad{})
	}
	s.purged = slices.DeleteFunc(s.purged, func(a *allocation) bool {
		forgotten := a.ending.purgedAt.Before(s.askedAt)
		if forgotten {
			delete(c.allocations, a.job)
		}
		return forgotten
	})
	for _, a := range c.onNode[""].sorted() {
		if a.state == pending && a.aliveAt.Before(s.askedAt) && a.trackedAt.Before(s.askedAt) {
			c.stopAllocation(a) // someone stopped it before it was placed
		}
	}
	for p := s.verified.first(); p != nil && c.unverified(p); p = s.verified.first() {
		s.verified.remove(p)
		p.registered = ""
		p.task.touch()
	}
}

func (NomadSynced) apply(c *Core) {
	c.phase, c.adoption.deadline = polling, c.now.Add(adoptionLimit)
	c.adoption.task.touch()
}

func (c *Core) reconcileAdoption() {
	a := &c.adoption
	if c.phase != polling || a.unheard.len() > 0 && a.task.until(a.deadline) {
		return
	}
	c.phase, a.unheard = leading, ranking[*allocation]{}
	c.emit(Adopted{})
	c.resumeDeferred()
}
