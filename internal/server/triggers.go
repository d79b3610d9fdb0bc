package server

import (
	"context"
	"sync"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger"
)

func (s *server) openInvocations(l *layer) {
	s.invocations = trigger.NewInvocations(s.config.NATS, s.config.Async, s.mirror)
	s.metrics.MustRegister(s.invocations.Collectors()...)
	l.closeAfter(s.invocations.Close)
}

// startTriggers has only the triggers' leader make stored calls. That server then
// knows all the calls that run together, and so which one to blame for a crash.
func (s *server) startTriggers(l *layer) {
	log := s.log.Named(roleTriggers)
	role := trigger.NewRole(trigger.Config{
		Store: s.store, Mirror: s.mirror, Caller: s.router, Invocations: s.invocations, Nomad: s.nomad, Consul: s.consul,
		NATS: s.config.NATS, Watches: s.config.Watches, Logger: log,
	})
	s.metrics.MustRegister(role.Collectors()...)
	l.run(func(ctx context.Context) error {
		var delivering sync.WaitGroup
		defer delivering.Wait()
		return s.store.Lead(ctx, store.TriggersLock, s.rpcPort.Address, log, func(ctx context.Context, _ store.Term) error {
			term, end := context.WithCancel(ctx)
			defer end()
			if s.config.NATS.Require() == nil {
				delivering.Go(func() {
					// Lead returns only once term has ended.
					_ = s.store.Lead(term, store.AsyncLock, s.rpcPort.Address, s.log.Named(store.AsyncLock), func(ctx context.Context, _ store.Term) error {
						role.Deliver(ctx)
						return nil
					})
				})
			}
			return role.Run(term)
		})
	})
}

// admitTrigger refuses a trigger that this cluster is not set up to run.
func (s *server) admitTrigger(o api.Object) error {
	switch o := o.(type) {
	case *api.Queue:
		return s.config.NATS.Admit(o)
	case *api.Watch:
		return s.config.Watches.Admit(o)
	case *api.Route:
		if o.Spec.Async {
			return s.config.NATS.Require()
		}
	}
	return nil
}
