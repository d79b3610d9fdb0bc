package scheduler

import (
	"context"
	"time"

	"github.com/bivyfn/bivy/internal/workerapi"
)

// stopIdle unroutes and stops an instance that was reported idle, unless a call has got in since.
// A drain would cut a WebSocket at its deadline, and keep the instance's place from others until then.
func (s *Scheduler) stopIdle(inst *instance) {
	s.publisher.Remove(inst.id)
	inst.phase = workerapi.Draining
	a, worker := inst.allocation, inst.allocation.worker
	s.spawn(func(context.Context) {
		var busy bool
		// If the worker is dead, dropping its allocation ends this and removes the instance.
		answered := s.retry(a.ctx, "stopping an idle instance", func(ctx context.Context) (err error) {
			ctx, cancel := context.WithTimeout(ctx, workerSlack)
			defer cancel()
			busy, err = worker.UnloadIfIdle(ctx, inst.id)
			return err
		})
		if !answered {
			return
		}
		s.locked(func() {
			now := time.Now()
			if busy {
				s.reinstate(inst, now)
			} else {
				s.removeInstance(inst, now)
			}
			s.reconcilePool(a.pool, now)
		})
	})
}

func (s *Scheduler) reinstate(inst *instance, now time.Time) {
	if s.instances[inst.id] != inst {
		return
	}
	inst.phase, inst.idleSince = workerapi.Ready, time.Time{}
	s.publisher.Add(inst.entry())
	s.reconcileVersion(inst.version, now)
	inst.version.changed.fire()
}
