package server

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger"
)

func (s *server) triggerConfig() trigger.Config {
	return trigger.Config{
		Store: s.store, Mirror: s.mirror, Caller: s.router, Nomad: s.nomad, Consul: s.consul,
		NATS: s.config.NATS, Watches: s.config.Watches, Logger: s.log.Named(roleTriggers),
	}
}

func (s *server) startTriggers(l *layer) {
	config := s.triggerConfig()
	config.Metrics = trigger.NewMetrics()
	s.metrics.MustRegister(config.Metrics.Collectors()...)
	l.run(func(ctx context.Context) error {
		return s.store.Lead(ctx, roleTriggers, s.rpc.address, config.Logger, func(ctx context.Context, _ store.Term) error {
			return trigger.Run(ctx, config)
		})
	})
}

// Admit refuses an object that this cluster is not set up to run.
func (c cluster) Admit(o api.Object) error {
	switch o := o.(type) {
	case *api.Queue:
		return c.config.NATS.Admit(o)
	case *api.Watch:
		return c.config.Watches.Admit(o)
	case *api.Route:
		if err := (bearerKeys{c.secrets}).admit(o); err != nil {
			return err
		}
		if o.Spec.Async {
			return c.config.NATS.Require()
		}
	}
	return nil
}
