package plan

// loadQueue shares a pool's room fairly. Versions take turns, one load each.
// Loads that calls wait for alternate with the others, so that neither a mass
// release nor an overload can starve the other kind.
type loadQueue struct {
	called, uncalled ranking[*version]
	uncalledNext     bool
	// starved holds the versions that have calls, and no instance at all.
	starved ranking[*version]
	// favoured is how many had joined starved when a busy instance was last to be stopped for them. They go first.
	favoured int64
	// waiting is the sum of the versions' queued.
	waiting int
}

// set says how many loads a version waits for. It keeps its place in line.
func (q *loadQueue) set(v *version, loads int) {
	q.waiting += loads - v.queued
	v.queued = loads
	hasCalls := len(v.backlogs) > 0
	q.called.keep(v, loads > 0 && hasCalls, 0)
	q.uncalled.keep(v, loads > 0 && !hasCalls, 0)
	q.starved.keep(v, loads > 0 && hasCalls && len(v.instances) == 0, 0)
}

func (q *loadQueue) favourStarved() { q.favoured = q.starved.joined }

// take removes one load and returns its version, or nil if none waits.
func (q *loadQueue) take() *version {
	v := q.starved.first()
	if v == nil || q.starved.members[v].joined > q.favoured {
		v = q.takeTurn()
	}
	if v != nil {
		q.set(v, v.queued-1)
		q.starved.remove(v)
	}
	return v
}

// takeTurn takes a version out of its line, so that it joins again at the back.
func (q *loadQueue) takeTurn() *version {
	line := &q.called
	if q.called.len() == 0 || q.uncalledNext && q.uncalled.len() > 0 {
		line = &q.uncalled
	}
	q.uncalledNext = line == &q.called
	v := line.first()
	line.remove(v)
	return v
}
