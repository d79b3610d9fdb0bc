package server

import (
	"context"

	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger"
)

// asyncLock is apart from the triggers' own, so that timers move on while a stopping server finishes slow calls.
const asyncLock = "async"

func (s *server) openInvocations(l *layer) {
	s.invocations = trigger.NewInvocations(s.config.NATS, s.config.Async, s.mirror, s.log.Named(asyncLock))
	l.run(func(ctx context.Context) error {
		<-ctx.Done()
		s.invocations.Close()
		return nil
	})
}

func (s *server) deliverInvocations(l *layer) {
	if s.config.NATS.Require() != nil {
		return
	}
	l.run(func(ctx context.Context) error {
		return s.store.Lead(ctx, asyncLock, s.rpc.address, s.log.Named(asyncLock), func(ctx context.Context, _ store.Term) error {
			s.invocations.Deliver(ctx, s.router)
			return nil
		})
	})
}
