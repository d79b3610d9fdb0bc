package scheduler

// lane is a first-in, first-out queue that holds a version at most once.
type lane struct {
	order   []*version
	members map[*version]bool
}

func (l *lane) push(v *version) {
	if l.members[v] {
		return
	}
	if l.members == nil {
		l.members = map[*version]bool{}
	}
	l.members[v] = true
	l.order = append(l.order, v)
}

// pop passes over versions that no longer wait.
func (l *lane) pop() *version {
	for len(l.order) > 0 {
		v := l.order[0]
		l.order[0], l.order = nil, l.order[1:]
		delete(l.members, v)
		if v.queued > 0 {
			return v
		}
	}
	return nil
}

// loadQueue shares a pool's room fairly. Versions take turns, one load each.
// Loads that calls wait for alternate with the others, so that neither a mass
// release nor an overload can starve the other kind.
type loadQueue struct {
	lanes [2]lane
	turn  int
	// owed holds the versions for which a busy instance was stopped. They go first.
	owed lane
	// waiting is the sum of the versions' queued.
	waiting int
}

// set says how many loads a version waits for. It keeps its place in line.
func (q *loadQueue) set(v *version, loads int) {
	q.waiting += loads - v.queued
	v.queued = loads
	switch {
	case q.waiting == 0:
		q.lanes, q.owed = [2]lane{}, lane{}
	case loads > 0 && len(v.backlogs) > 0:
		q.lanes[0].push(v)
	case loads > 0:
		q.lanes[1].push(v)
	}
}

// take removes one load and returns its version, or nil if none waits.
func (q *loadQueue) take() *version {
	if v := q.owed.pop(); v != nil {
		q.set(v, v.queued-1)
		return v
	}
	for range q.lanes {
		v := q.lanes[q.turn].pop()
		q.turn = 1 - q.turn
		if v != nil {
			q.set(v, v.queued-1)
			return v
		}
	}
	return nil
}
