package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/workerapi"
)

const (
	// switchGrace is how long a replaced version runs on, for routers to learn of its successor.
	switchGrace = 2 * time.Second
	// failureMemory is how long after its backoff a version's failures still count.
	failureMemory = time.Minute
)

// version is the running state of a function version. It exists only while there is any.
type version struct {
	id workerapi.Version
	// def is nil for an adopted instance of a version that the store no longer has.
	def       *api.FunctionVersion
	instances []*instance // oldest first
	backlogs  map[string]backlog
	// trial asks for one instance even without calls, until a load has succeeded or the code has failed.
	trial bool
	// queued counts the loads that wait for room in queuedIn.
	queued   int
	queuedIn *pool
	// watchers counts the requests that hold on to this struct.
	watchers      int
	unwantedSince time.Time

	loaded bool
	// failure is the latest of failures in a row; api.ErrorLoadFailed blames the code.
	failure  error
	failures int
	failedAt time.Time
	retryAt  time.Time
	// crashes in a row delay, until restartAt, the instances that no call asks for.
	crashes   int
	restartAt time.Time

	changed signal
}

func (s *Scheduler) version(id workerapi.Version) *version {
	v := s.versions[id]
	if v == nil {
		v = &version{id: id, backlogs: map[string]backlog{}}
		s.versions[id] = v
	}
	return v
}

// serving lists the instances that routers may call.
func (v *version) serving() []discovery.Instance {
	var list []discovery.Instance
	for _, inst := range v.instances {
		if inst.phase == workerapi.Ready {
			list = append(list, inst.entry())
		}
	}
	return list
}

func (v *version) count(phase workerapi.Phase) (n int) {
	for _, inst := range v.instances {
		if inst.phase == phase && !inst.doomed {
			n++
		}
	}
	return n
}

// starved reports whether calls wait for a version that has no instance and no room for one.
func (v *version) starved() bool {
	return v.queued > 0 && len(v.backlogs) > 0 && len(v.instances) == 0
}

// minimum is how many instances of a version stay although they are idle.
func (s *Scheduler) minimum(v *version) int {
	if f := s.owner(v.id); f != nil && v.def != nil && s.routed(f, v.id.Number) {
		return v.def.Spec.Scaling.Min
	}
	return 0
}

// reconcileVersion starts and stops a version's instances, and forgets a version that has no state left.
func (s *Scheduler) reconcileVersion(v *version, now time.Time) {
	if !s.acting || s.versions[v.id] != v {
		return
	}
	maps.DeleteFunc(v.backlogs, func(_ string, b backlog) bool { return b.waiting == 0 || !now.Before(b.expires) })
	p := s.wantedIn(v)
	if p != nil {
		v.unwantedSince = time.Time{}
		s.queueLoads(v, p, s.loadsNeeded(v, now), now)
	} else {
		v.trial = false
		s.queueLoads(v, nil, 0, now)
		if v.unwantedSince.IsZero() {
			v.unwantedSince = now
		}
	}

	stopsPending := false
	for _, inst := range v.instances {
		if inst.phase == workerapi.Ready && (inst.doomed || p == nil) {
			if due := inst.doomed || now.Sub(v.unwantedSince) >= switchGrace; due && s.mayStop() {
				s.drain(inst)
			} else {
				stopsPending = true
			}
		}
	}

	remembering := now.Before(v.restartAt) || v.failure != nil && now.Before(v.retryAt.Add(failureMemory))
	if stopsPending || remembering || len(v.backlogs) > 0 {
		s.ticking[v] = struct{}{}
		return
	}
	delete(s.ticking, v)
	if len(v.instances) == 0 && v.queued == 0 && v.watchers == 0 && !v.trial {
		delete(s.versions, v.id)
	}
}

// wantedIn returns the pool for a version's instances, or nil if it should have none.
func (s *Scheduler) wantedIn(v *version) *pool {
	f := s.owner(v.id)
	if f == nil {
		return nil
	}
	def := f.Status.Version(v.id.Number)
	if def == nil {
		return nil
	}
	v.def = def
	// Calls that were queued before a switch still get the version that they were routed to.
	if !s.routed(f, def.Number) && def.Number != f.target && len(v.backlogs) == 0 {
		return nil
	}
	if p := s.pools[environmentKey(v.id.Namespace, def.Environment)]; p != nil && p.env != nil {
		return p
	}
	return nil
}

func (s *Scheduler) loadsNeeded(v *version, now time.Time) int {
	s.compareSecrets(v)
	if v.count(workerapi.Ready) > v.def.Spec.Scaling.Max {
		v.retireOutdated() // a roll that was interrupted or overtaken has no room for its next load
	}
	c := census{
		scaling: v.def.Spec.Scaling,
		loading: v.count(workerapi.Loading),
		proven:  (v.loaded || v.def.State == api.VersionLoaded) && v.failure == nil,
	}
	var ready []string
	for _, inst := range v.instances {
		if inst.phase != workerapi.Ready || inst.doomed {
			continue
		}
		ready = append(ready, inst.id)
		if inst.outdated() {
			c.outdated++
		} else {
			c.current++
		}
	}
	c.stopping = len(v.instances) - len(ready) - c.loading
	if len(ready) > 0 && v.trial {
		s.recordOutcome(v, release.Outcome{State: api.VersionLoaded})
		v.trial = false
	}
	if now.Before(v.retryAt) {
		return 0
	}
	if !now.Before(v.restartAt) {
		c.floor = s.minimum(v)
	}
	if v.trial {
		c.floor = max(c.floor, 1)
	}
	c.unserved = unserved(v.backlogs, ready, c.scaling.Concurrency, now)
	return c.loadsNeeded()
}

// spare reports whether an instance may be stopped for being idle.
func (s *Scheduler) spare(inst *instance) bool {
	v := inst.version
	return inst.phase == workerapi.Ready && !inst.doomed && v.def != nil &&
		len(v.backlogs) == 0 && v.count(workerapi.Ready) > s.minimum(v)
}

// retireOutdated lets a new instance take the place of an outdated one.
func (v *version) retireOutdated() {
	i := slices.IndexFunc(v.instances, func(inst *instance) bool {
		return inst.phase == workerapi.Ready && !inst.doomed && inst.outdated()
	})
	if i >= 0 {
		v.instances[i].doomed = true
	}
}

// noteError makes a failure its function's latest.
func (s *Scheduler) noteError(v *version, message string, now time.Time) {
	if f := s.owner(v.id); f != nil {
		f.lastError, f.errorVersion = &api.Failure{Time: now, Message: release.Shorten(message)}, v.id.Number
		f.changed.fire()
	}
}
