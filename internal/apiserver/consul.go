package apiserver

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// probeInterval is how long a request goes on before Consul is checked, and between checks.
	probeInterval = time.Second
	// consulTimeout outlasts the 7 s for which Consul holds a request while it elects a leader.
	consulTimeout = 10 * time.Second
	// reportTimeout is for those who ask what is wrong.
	reportTimeout = 4 * time.Second
)

// watchdogKey marks a context that has a watchdog, which then covers all work under it.
type watchdogKey struct{}

// unlessConsulHangs runs work, and cancels it if Consul leaves a small read unanswered for timeout.
// A plain deadline would not do, since work may rightly take long, as when it waits for a build.
func (s *server) unlessConsulHangs(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	if ctx.Value(watchdogKey{}) != nil {
		return work(ctx)
	}
	watched, cancel := context.WithCancelCause(context.WithValue(ctx, watchdogKey{}, true))
	var watching sync.WaitGroup
	watching.Go(func() {
		for blocking.Sleep(watched, probeInterval) {
			select {
			case probe := <-s.consulProbes.DoChan(timeout.String(), func() (any, error) { return nil, s.probeConsul(timeout) }):
				if probe.Err != nil {
					cancel(probe.Err)
				}
			case <-watched.Done():
			}
		}
	})
	err := work(watched)
	if err != nil && watched.Err() != nil && ctx.Err() == nil {
		err = context.Cause(watched)
	}
	cancel(nil)
	watching.Wait()
	return err
}

// probeConsul fails only for silence. Requests meet Consul's other failures for themselves.
func (s *server) probeConsul(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(s.Life, timeout)
	defer cancel()
	if _, err := s.Store.Revision(ctx); errors.Is(err, context.DeadlineExceeded) {
		return api.Errorf(api.ErrorUnavailable, "Consul has not answered for %s; check its agent and that it has a leader", timeout)
	}
	return nil
}

type handler = func(*request) (any, error)

// viaConsul marks a handler that is of no use without Consul.
func (s *server) viaConsul(handle handler) handler { return s.viaConsulWithin(consulTimeout, handle) }

func (s *server) viaConsulWithin(timeout time.Duration, handle handler) handler {
	return func(r *request) (reply any, err error) {
		original := r.Request
		defer func() { r.Request = original }()
		err = s.unlessConsulHangs(r.Context(), timeout, func(ctx context.Context) (err error) {
			r.Request = r.WithContext(ctx)
			reply, err = handle(r)
			return err
		})
		return reply, err
	}
}

// catchUp is the mirror's, for handlers that go on without Consul.
func (s *server) catchUp(ctx context.Context) (revision uint64, err error) {
	err = s.unlessConsulHangs(ctx, consulTimeout, func(ctx context.Context) (err error) {
		revision, err = s.Mirror.CatchUp(ctx)
		return err
	})
	return revision, err
}
