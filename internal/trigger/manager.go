// Package trigger calls functions on events: timers, queues, watches and async calls.
package trigger

import (
	"context"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/store"
)

const (
	// tidyInterval is how often what deleted triggers left is looked for, besides at each deletion.
	tidyInterval = 5 * time.Minute
	// drainLimit is how long work that cannot be repeated may go on after the term.
	drainLimit = 10 * time.Second
)

// Config is what triggers need.
type Config struct {
	Store   *store.Store
	Mirror  *store.Mirror
	Caller  Caller
	Nomad   *nomad.Client
	Consul  *consul.Client
	NATS    *NATSConfig
	Watches *WatchesConfig
	Metrics *Metrics
	Logger  hclog.Logger
}

// manager keeps one runner for each timer, queue and watch.
type manager struct {
	Config
	publisher publisher
	runners   map[api.Key]*runner
	running   sync.WaitGroup
	feeds     nomadFeeds
	// lasting ends drainLimit after the term does.
	lasting context.Context
	// firing holds the UIDs of the timers that have a call under way.
	firing sync.Map

	mu sync.Mutex
	// changed holds the newest form of each trigger that is not acted on yet, or nil if it is deleted.
	changed map[api.Key]api.EventTrigger
	wake    chan struct{}
}

// Run runs every trigger until ctx ends. Only the leader may call it.
func Run(ctx context.Context, config Config) error {
	m := &manager{
		Config: config, publisher: publisher{config.Caller, config.Mirror},
		runners: map[api.Key]*runner{}, changed: map[api.Key]api.EventTrigger{}, wake: make(chan struct{}, 1),
	}
	lasting, cut := context.WithCancel(context.WithoutCancel(ctx))
	m.lasting = lasting
	defer func() {
		defer cut()
		defer time.AfterFunc(drainLimit, cut).Stop()
		m.running.Wait()
	}()
	// A mirror that lags would have a new trigger's records taken for leftovers.
	if _, err := m.Mirror.CatchUp(ctx); err != nil {
		return err
	}
	defer m.Mirror.Subscribe(m.note)()
	tidy := time.NewTimer(0)
	defer tidy.Stop()
	for {
		select {
		case <-m.wake:
			m.reconcile(ctx)
		case <-tidy.C:
			m.tidy(ctx)
			tidy.Reset(tidyInterval)
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *manager) note(events []store.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, event := range events {
		_, was := event.Old.(api.EventTrigger)
		if after, is := event.New.(api.EventTrigger); was || is {
			m.changed[event.Key] = after
			blocking.Wake(m.wake)
		}
	}
}

func (m *manager) reconcile(ctx context.Context) {
	m.mu.Lock()
	changed := m.changed
	m.changed = map[api.Key]api.EventTrigger{}
	m.mu.Unlock()
	for key, t := range changed {
		old := m.runners[key]
		if old != nil && t != nil && old.trigger.Meta().ResourceVersion == t.Meta().ResourceVersion {
			continue
		}
		delete(m.runners, key)
		if old != nil {
			old.stop()
			if t == nil || t.Meta().UID != old.uid() {
				m.running.Go(func() {
					<-old.done
					m.forget(ctx, old.uid())
				})
			}
		}
		if t != nil {
			m.runners[key] = m.start(ctx, t, old)
		}
	}
}

// tidy clears up after triggers that were deleted while no server led, or while their broker was down.
func (m *manager) tidy(ctx context.Context) {
	recorded, err := m.Store.RecordedTriggers(ctx)
	if err != nil {
		return
	}
	live := map[string]bool{}
	for _, o := range m.Mirror.Select(func(_ api.Key, o api.Object) bool { _, ok := o.(api.EventTrigger); return ok }) {
		live[o.Meta().UID] = true
	}
	for _, uid := range recorded {
		if !live[uid] {
			m.running.Go(func() { m.forget(ctx, uid) })
		}
	}
}

func (m *manager) forget(ctx context.Context, uid string) {
	err := m.forgetQueue(ctx, uid)
	if err == nil {
		err = m.Store.ForgetTrigger(ctx, uid)
	}
	if err != nil && ctx.Err() == nil {
		m.Logger.Warn("cannot clear up after a deleted trigger yet", "uid", uid, "error", err)
	}
}
