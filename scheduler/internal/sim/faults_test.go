package sim

import (
	"github.com/bivyfn/bivy/internal/workerapi"
	"github.com/bivyfn/bivy/scheduler/internal/plan"
)

func (w *world) crashInstance() {
	if in := oneOf(w, w.live...); in != nil && in.loaded {
		w.log("%s crashes", in.id)
		in.job.worker.remove(in, "the function's process ended")
	}
}

func (w *world) growInstance() {
	if in := oneOf(w, w.live...); in != nil && in.phase == workerapi.Ready {
		w.log("%s grows", in.id)
		in.memory = 110 * mebibyte
	}
}

func (w *world) crashWorker() {
	if j := oneOf(w, w.nomad.jobs...); j != nil && j.worker != nil {
		w.log("the worker of %s crashes", j.ref.ID)
		j.worker.die(errRefused)
		w.restoreAfter(w.between(10*ms, 500*ms), func() { w.endTask(j, plan.StatusFailed) })
	}
}

func (w *world) stopSomeJob() {
	if j := oneOf(w, w.nomad.jobs...); j != nil {
		w.log("an operator stops %s", j.ref.ID)
		w.stopJob(j)
	}
}

func (w *world) purgeSomeParent() {
	if env := oneOf(w, w.nomad.parents...); env != nil {
		w.log("an operator purges the job of %s", env.Metadata.Name)
		w.nomad.parents = without(w.nomad.parents, env)
	}
}

func (w *world) crashSomeNode() {
	if n := oneOf(w, w.nomad.nodes...); !n.down {
		w.log("%s crashes", n.id)
		w.crashNode(n, w.between(5*second, 40*second))
	}
}

func (w *world) drainSomeNode() {
	if n := oneOf(w, w.nomad.nodes...); !n.draining {
		w.log("%s is drained", n.id)
		w.drainNode(n, w.between(2*second, 40*second))
	}
}

// resizeNode stands for other jobs that come and go.
func (w *world) resizeNode() {
	n := oneOf(w, w.nomad.nodes...)
	n.size = oneOf(w, 0, 1, 2, 3, 20)
	w.log("%s has room for %d", n.id, n.size)
	w.evaluateSoon()
}

func (w *world) cutNode() {
	if l := oneOf(w, w.leaders...); l != nil && l.cutFrom == nil {
		l.cutFrom, l.cutError = oneOf(w, w.nomad.nodes...), oneOf(w, errRefused, errTimedOut)
		w.log("%s is cut off from %s: %v", l, l.cutFrom.id, l.cutError)
		w.restoreAfter(w.between(second, 25*second), func() {
			w.log("%s reaches %s again", l, l.cutFrom.id)
			l.cutFrom = nil
		})
	}
}

func (w *world) nomadOutage() {
	if w.nomad.down {
		return
	}
	w.log("Nomad is down")
	w.nomad.down = true
	w.restoreAfter(w.between(second, 15*second), func() {
		w.log("Nomad is up")
		w.nomad.down = false
		for _, l := range w.leaders {
			l.watchNomad()
			l.readVariable()
		}
	})
}

// consulOutage costs no leader its lock, since no session expires meanwhile.
func (w *world) consulOutage() {
	if w.store.down {
		return
	}
	w.log("Consul is down")
	for _, l := range w.leaders {
		l.loseTouch()
	}
	w.store.down = true
	w.restoreAfter(w.between(second, 25*second), func() {
		w.log("Consul is up")
		w.store.down = false
		for _, l := range w.leaders {
			l.step(plan.Tick{})
			l.syncMirror()
			l.publishSoon()
		}
	})
}

// replaceLeader is a server that stops, or one that is killed and leaves its session to expire.
func (w *world) replaceLeader() {
	if l := w.holder; l != nil {
		l.end(oneOf(w, w.between(0, 100*ms), w.between(sessionTTL, 2*sessionTTL)))
	}
}

// deposeLeader cuts a leader off from Consul. It runs on beside its successor, until a worker refuses it or Consul answers again.
func (w *world) deposeLeader() {
	l := w.holder
	if l == nil || !l.reachesConsul() {
		return
	}
	w.log("%s is cut off from Consul", l)
	l.loseTouch()
	l.cutFromConsul, w.routers[1].beside = true, l
	w.after(w.between(sessionTTL, 2*sessionTTL), l.loseLock)
	w.restoreAfter(w.between(2*sessionTTL, 5*sessionTTL), func() { l.end(0) })
}

// restoreConsul makes terms fall, so workers refuse the next leader.
func (w *world) restoreConsul() {
	if w.lastTerm < 100 {
		return
	}
	w.log("Consul is restored onto new servers")
	w.lastTerm = 1
	for _, l := range w.leaders {
		l.end(second)
	}
}
