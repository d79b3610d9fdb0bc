package server

import (
	"context"
	"sync"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/async"
	"github.com/bivyfn/bivy/internal/trigger/broker/jetstream"
	"github.com/bivyfn/bivy/internal/trigger/registry"
)

// openTriggers makes what every server needs to admit triggers and to accept async calls.
func (s *server) openTriggers(l *layer) {
	s.sources = registry.Sources(registry.Config{Nomad: s.nomad, Consul: s.consul, Brokers: s.config.Brokers, Watches: s.config.Watches})
	s.invocations = async.NewInvocations(s.config.NATS, s.config.Async, s.mirror)
	s.metrics.MustRegister(s.invocations.Collectors()...)
	l.closeAfter(s.invocations.Close)
}

// startTriggers has only the triggers' leader make stored calls. That server then
// knows all the calls that run together, and so which one to blame for a crash.
func (s *server) startTriggers(l *layer) {
	log := s.log.Named(roleTriggers)
	manager := trigger.NewManager(trigger.Config{Store: s.store, Mirror: s.mirror, Caller: s.router, Calls: s.invocations.Store, Sources: s.sources, Logger: log})
	dispatcher := async.NewDispatcher(manager, s.invocations)
	s.metrics.MustRegister(manager.Collectors()...)
	l.run(func(ctx context.Context) error {
		var background sync.WaitGroup
		defer background.Wait()
		return s.store.Lead(ctx, store.TriggersLock, s.rpcPort.Address, log, func(ctx context.Context, _ store.Term) error {
			term, end := context.WithCancel(ctx)
			defer end()
			if s.invocations.Require() == nil {
				background.Go(func() { jetstream.TrimTopics(term, s.invocations.Connection, s.config.NATS.Replicas, log) })
				background.Go(func() {
					// Lead returns only once term has ended.
					_ = s.store.Lead(term, store.AsyncLock, s.rpcPort.Address, s.log.Named(store.AsyncLock), func(ctx context.Context, _ store.Term) error {
						dispatcher.Lead(ctx)
						return nil
					})
				})
			}
			return manager.Lead(term)
		})
	})
}

// admitTrigger refuses a trigger that this cluster is not set up to run.
func (s *server) admitTrigger(o api.Object) error {
	if route, ok := o.(*api.Route); ok && route.Spec.Async {
		return s.invocations.Require()
	}
	return s.sources.Admit(o)
}
