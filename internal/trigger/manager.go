package trigger

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// sweepInterval is how often what deleted triggers left is looked for, besides at each deletion.
	sweepInterval = 5 * time.Minute
	// drainLimit is how long work that cannot be repeated may go on after the term.
	drainLimit    = 10 * time.Second
	countInterval = time.Second
)

// Config is what triggers of every kind need.
type Config struct {
	Store  *store.Store
	Mirror *store.Mirror
	Caller deliver.Caller
	// Calls keeps the events that wait for a retry, and the dead letters.
	Calls   *deliver.Store
	Sources Sources
	Logger  hclog.Logger
}

// Manager runs the triggers whenever its server leads them.
type Manager struct {
	Config
	// Deliverer makes the calls of all kinds, so that it knows which ran together.
	Deliverer *deliver.Deliverer

	metrics *metrics
	// running holds the *Runner of each trigger that runs here, by UID.
	running sync.Map
}

// NewManager does no I/O.
func NewManager(config Config) *Manager {
	return &Manager{Config: config, Deliverer: deliver.New(config.Caller, config.Mirror.Function), metrics: newMetrics()}
}

// Runner returns nil unless the trigger with that UID runs on this server.
func (m *Manager) Runner(uid string) *Runner {
	found, _ := m.running.Load(uid)
	r, _ := found.(*Runner)
	return r
}

// term is one period of leadership. It keeps one runner for each trigger.
type term struct {
	*Manager
	runners map[api.Key]*Runner
	work    sync.WaitGroup
	// detached ends drainLimit after the term does.
	detached context.Context

	mu sync.Mutex
	// changed holds the newest form of each trigger that is not acted on yet, or nil if it is deleted.
	changed map[api.Key]api.EventTrigger
	wake    chan struct{}
}

// Lead runs every trigger until ctx ends. Only the leader may call it.
func (m *Manager) Lead(ctx context.Context) error {
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t := &term{Manager: m, runners: map[api.Key]*Runner{}, detached: detached, changed: map[api.Key]api.EventTrigger{}, wake: make(chan struct{}, 1)}
	defer func() {
		defer cancel()
		defer time.AfterFunc(drainLimit, cancel).Stop()
		t.work.Wait()
	}()
	// A mirror that lags would have a new trigger's records taken for leftovers.
	if _, err := m.Mirror.CatchUp(ctx); err != nil {
		return err
	}
	defer m.Mirror.Subscribe(t.note)()
	if m.Calls.Require() == nil {
		t.work.Go(func() { m.countDeadLetters(ctx) })
	}
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		select {
		case <-t.wake:
			t.reconcile(ctx)
		case <-sweep.C:
			t.sweep(ctx)
			sweep.Reset(sweepInterval)
		case <-ctx.Done():
			return nil
		}
	}
}

func (t *term) note(events []store.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range events {
		_, was := event.Old.(api.EventTrigger)
		if after, is := event.New.(api.EventTrigger); was || is {
			t.changed[event.Key] = after
			blocking.Wake(t.wake)
		}
	}
}

func (t *term) reconcile(ctx context.Context) {
	t.mu.Lock()
	changed := t.changed
	t.changed = map[api.Key]api.EventTrigger{}
	t.mu.Unlock()
	for key, trigger := range changed {
		old := t.runners[key]
		if old != nil && trigger != nil && old.Trigger.Meta().ResourceVersion == trigger.Meta().ResourceVersion {
			continue
		}
		delete(t.runners, key)
		if old != nil {
			old.stop()
			if trigger == nil || trigger.Meta().UID != old.UID() {
				t.work.Go(func() {
					<-old.done
					t.clean(ctx, old.UID())
				})
			}
		}
		if trigger != nil {
			t.runners[key] = t.start(ctx, trigger, old)
		}
	}
}

// sweep clears up after triggers that were deleted while no server led, or whose Cleaner failed.
func (t *term) sweep(ctx context.Context) {
	recorded, err := t.Store.RecordedTriggers(ctx)
	if err != nil {
		return
	}
	live := map[string]bool{}
	for _, o := range t.Mirror.Select(func(_ api.Key, o api.Object) bool { _, ok := o.(api.EventTrigger); return ok }) {
		live[o.Meta().UID] = true
	}
	if recorded = slices.DeleteFunc(recorded, func(uid string) bool { return live[uid] }); len(recorded) == 0 {
		return
	}
	// The mirror lacks the triggers that only a later release can read.
	stored, err := t.Store.StoredUIDs(ctx)
	if err != nil {
		t.Logger.Warn("cannot tell which triggers are deleted", "error", err)
		return
	}
	for _, uid := range recorded {
		if !stored[uid] {
			t.work.Go(func() { t.clean(ctx, uid) })
		}
	}
}

func (m *Manager) clean(ctx context.Context, uid string) {
	var err error
	for _, source := range m.Sources {
		if cleaner, ok := source.(Cleaner); ok && err == nil {
			err = cleaner.Clean(ctx, m, uid)
		}
	}
	if err == nil {
		err = m.Store.ForgetTrigger(ctx, uid)
	}
	if err != nil && ctx.Err() == nil {
		m.Logger.Warn("cannot clear up after a deleted trigger yet", "uid", uid, "error", err)
	}
}

// countDeadLetters keeps each trigger's status, and the metric, in step with the store.
func (m *Manager) countDeadLetters(ctx context.Context) {
	defer m.metrics.deadLetters.Set(0)
	var count deliver.DeadLetterCount
	for took := time.Duration(0); blocking.Sleep(ctx, countInterval+10*took); {
		began := time.Now()
		if took = 0; m.Calls.CountDeadLetters(ctx, &count) != nil {
			continue
		}
		took = min(time.Since(began), time.Second)
		m.metrics.deadLetters.Set(float64(count.Total))
		for _, found := range m.running.Range {
			r := found.(*Runner)
			r.setDeadLetters(count.Of(r.UID()))
		}
	}
}
