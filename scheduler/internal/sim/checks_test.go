package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/workerapi"
	"github.com/bivyfn/bivy/scheduler/internal/plan"
)

// silenceLimit is how long a worker must have given no report before a leader may stop it, calls and all.
const silenceLimit = 15 * second

// knowledge is what a leader has been told, as taken from the messages that reached it.
// No scheduler can answer for what a lost message has hidden from it.
type knowledge struct {
	// knows has the instances that it asked for or that a report showed. One
	// whose load seemed to fail is not known until a later poll shows it.
	knows    map[*instance]bool
	failedAt map[*instance]time.Duration
	workers  map[*job]*contact
	drains   []string
	// full is set once Nomad has said that it has no room.
	full bool
	// successors counts the instances that became ready to take another's place, which has not been stopped yet.
	successors map[workerapi.Version]int
	unloading  map[*instance]bool
}

type contact struct {
	// heardAt is when the worker last reported, and failing is set if a poll has failed since.
	heardAt time.Duration
	failing bool
	// dropped is set once the leader has given the worker up, and silent if it had the right to.
	dropped, silent bool
}

func newKnowledge() knowledge {
	return knowledge{
		knows: map[*instance]bool{}, failedAt: map[*instance]time.Duration{}, workers: map[*job]*contact{},
		successors: map[workerapi.Version]int{}, unloading: map[*instance]bool{},
	}
}

func (l *leader) observe(event plan.Event, askedAt time.Duration) {
	w := l.world
	switch e := event.(type) {
	case plan.Polled:
		c := l.workers[w.nomad.byRef[e.Job]]
		if c.failing = e.Err != nil; !c.failing {
			c.heardAt = w.now
		}
		for _, seen := range e.State.Instances {
			if in := w.instances[seen.ID]; !l.knows[in] && askedAt > l.failedAt[in] {
				l.knows[in] = true
				w.seen[discovered]++
			}
		}
	case plan.Loaded:
		if in := w.instances[e.Instance]; e.Err != nil {
			if l.knows[in], l.failedAt[in] = false, w.now; in.phase == requested {
				w.live = without(w.live, in)
			}
		}
	case plan.Unloaded:
		if e.Busy {
			delete(l.unloading, w.instances[e.Instance])
		}
	case plan.DrainsChanged:
		l.drains = e.Nodes
	case plan.BlockageExplained:
		l.full = l.full || e.Blockage.Exhausted
	}
}

// outdated reports whether the leader has been told of a reason to replace an instance.
func (l *leader) outdated(in *instance) bool {
	if len(in.def.Spec.Secrets) > 0 {
		// A leader knows an instance that it did not load only by its revision.
		if now, err := resolve(in.def, l.variable); err == nil && (!maps.Equal(now.Values, in.secrets.Values) || now.Revision != in.secrets.Revision) {
			return true
		}
	}
	return digest(in.job.env) != digest(l.mirror.environment(in.def.Environment)) || slices.Contains(l.drains, in.job.node.id) || l.workers[in.job].failing
}

// serving lists the instances of a version that the leader has put in the catalog.
func (l *leader) serving(v workerapi.Version) (list []*instance) {
	for _, in := range l.published {
		if in.version == v {
			list = append(list, in)
		}
	}
	return list
}

// check judges an effect before it is run.
func (l *leader) check(effect plan.Effect) {
	w, jobs := l.world, l.world.nomad.byRef
	switch e := effect.(type) {
	case plan.Connect:
		l.workers[jobs[e.Job]] = &contact{heardAt: w.now}
	case plan.Disconnect:
		c := l.workers[jobs[e.Job]]
		c.dropped, c.silent = true, w.now-c.heardAt >= silenceLimit
	case plan.Load:
		l.checkLoad(e)
	case plan.Publish:
		l.checkPublish(w.instances[e.Instance.ID])
	case plan.Unload:
		l.checkMayStop(e.Instance)
		l.checkUnload(w.instances[e.Instance], e.IfIdle)
	case plan.StopJob:
		l.checkMayStop(e.Job.ID)
		l.checkStop(jobs[e.Job], e.Purge)
	case plan.Deregister:
		l.checkMayStop(e.Pool.Name)
	case plan.Answer:
		l.checkAnswer(e)
	}
}

func (l *leader) checkMayStop(what string) {
	if w := l.world; w.holder != l || !l.confirmed() || !l.adopted {
		w.fail("%s stops %s, though it is deposed, out of touch or still adopting", l, what)
	}
}

// checkLoad holds max, counting the instances that load or drain. One more may run while
// others are replaced, and those of an allocation that is being stopped do not count.
func (l *leader) checkLoad(e plan.Load) {
	w := l.world
	if !l.adopted {
		w.fail("%s loads before it knows what is running", l)
	}
	if !l.confirmed() {
		w.seen[loadedUnconfirmed]++
	}
	count, limit := 1, e.Definition.Spec.Scaling.Max
	for _, in := range w.live {
		if in.version == e.Version && l.knows[in] && !in.job.stopped && !l.workers[in.job].dropped {
			count++
		}
	}
	if count == limit+1 && slices.ContainsFunc(l.serving(e.Version), l.outdated) {
		w.seen[rolledOverMax]++
	} else if count > limit {
		w.fail("%s loads instance number %d of %s, whose max is %d", l, count, label(e.Version), limit)
	}
}

func (l *leader) checkPublish(in *instance) {
	if !in.loaded || slices.Contains(l.published, in) {
		l.world.fail("%s publishes %s, which has not loaded or is published already", l, in.id)
	}
	if others := l.serving(in.version); len(others) >= in.def.Spec.Scaling.Max || slices.ContainsFunc(others, l.outdated) {
		l.successors[in.version]++
	}
}

// checkCatalog holds max for what turns up late: a leader that may stop things never routes to more.
func (l *leader) checkCatalog() {
	for i, in := range l.published {
		count := 0
		for _, other := range l.published[i:] {
			if other.version.Number == in.version.Number && other.version.UID == in.version.UID {
				count++
			}
		}
		if limit := in.def.Spec.Scaling.Max; count > limit && l.adopted && l.confirmed() && l.mirror.routed(in.version) {
			l.world.fail("%s routes to %d instances of %s, whose max is %d", l, count, label(in.version), limit)
		}
	}
}

// checkUnload holds min, and allows a drain, which would cut a WebSocket, only for a cause.
func (l *leader) checkUnload(in *instance, ifIdle bool) {
	w, left := l.world, len(l.serving(in.version))
	if slices.Contains(l.published, in) {
		w.fail("%s stops %s before it has unrouted it", l, in.id)
	}
	retry := l.unloading[in]
	l.unloading[in] = true
	switch {
	case retry || !l.mirror.routed(in.version) || !ifIdle && in.stuck:
	case !ifIdle && l.successors[in.version] > 0:
		l.successors[in.version]--
	case left < in.def.Spec.Scaling.Min:
		w.fail("%s stops %s, which leaves %s with %d instances and a min of %d", l, in.id, label(in.version), left, in.def.Spec.Scaling.Min)
	case !ifIdle && (!l.full || left == 0):
		w.fail("%s drains %s, which nothing has replaced", l, in.id)
	case !ifIdle:
		w.seen[rebalanced]++
	case w.now-in.idleSince < time.Duration(in.def.Spec.Scaling.IdleTimeout) && len(in.calls) == 0:
		w.seen[evicted]++
	}
}

// checkStop is stricter than a cut call: Nomad's kill timeout may be shorter than any call.
func (l *leader) checkStop(j *job, purge bool) {
	w := l.world
	if j.worker == nil || j.worker.dead || j.stopped {
		return
	}
	if c := l.workers[j]; c != nil && c.silent {
		w.seen[gaveUpOnWorker]++
	} else if j.worker.hasCalls() {
		w.fail("%s stops job %s, whose worker has calls and has not been silent", l, j.ref.ID)
	}
	if l.workers[j] != nil && purge && slices.Contains(l.drains, j.node.id) {
		w.fail("%s purges job %s, and so holds up its node's drain", l, j.ref.ID)
	}
}

// checkCutoff comes when a drain's deadline ends an instance.
func (w *world) checkCutoff(in *instance) {
	if slices.ContainsFunc(in.calls, func(c *call) bool { return !c.hangs }) {
		w.fail("the stop of %s cuts a call", in.id)
	}
}

func (l *leader) checkAnswer(answer plan.Answer) {
	w, r := l.world, l.request(answer.ID)
	if r == nil {
		return
	}
	switch e := r.event.(type) {
	case plan.Demand:
		if w.now-r.askedAt > plan.AnswerWithin {
			w.fail("%s answers a router after %s", l, w.now-r.askedAt)
		}
		for _, offered := range answer.Instances {
			if in := w.instances[offered.ID]; in.version != e.Version || !in.loaded {
				w.fail("%s offers %s, which has not loaded %s", l, in.id, label(e.Version))
			}
		}
	case plan.Await:
		if fn, pkg := l.mirror.named(e.Function.Name); answer.Err == nil && (release.Pending(fn, pkg) != nil || w.store.code[fn.Status.Version(0).Artifact].broken) {
			w.fail("%s tells a deployer that %s is live, though it is not or cannot load", l, e.Function.Name)
		}
	}
}

func (w *world) checkRelease(before, after *api.Function) {
	if was := before.Status.Live; was != 0 && was != after.Status.Live && w.store.code[after.Status.Version(0).Artifact].broken {
		w.fail("code that does not load has replaced version %d of %s", was, after.Metadata.Name)
	}
}
