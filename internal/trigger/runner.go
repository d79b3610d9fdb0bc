package trigger

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/store"
)

// SteadyRun is how long a source must last for its next failure to count as a first.
const SteadyRun = 30 * time.Second

// Runner runs one spec of one trigger, and keeps its status. A change to the spec ends it and starts another.
type Runner struct {
	*Manager
	// Trigger is shared, and must not be changed.
	Trigger api.EventTrigger

	term *term
	log  hclog.Logger
	stop context.CancelFunc
	done chan struct{}

	statusMu sync.Mutex
	status   api.TriggerStatus
	unsaved  chan struct{}
}

// start runs a trigger once previous, if any, has ended.
func (t *term) start(ctx context.Context, trigger api.EventTrigger, previous *Runner) *Runner {
	ctx, stop := context.WithCancel(ctx)
	r := &Runner{
		Manager: t.Manager, Trigger: trigger, term: t, stop: stop, done: make(chan struct{}), unsaved: make(chan struct{}, 1),
		log: t.Logger.With("namespace", trigger.Meta().Namespace, string(trigger.Kind()), trigger.Meta().Name),
	}
	t.work.Go(func() {
		defer close(r.done)
		if previous != nil {
			<-previous.done
		}
		r.run(ctx)
	})
	return r
}

func (r *Runner) run(ctx context.Context) {
	kind := r.Trigger.Kind()
	if records, err := r.Store.TriggerRecords(ctx, r.UID()); err == nil {
		r.status = records[r.UID()].Status
	}
	r.status.State = api.TriggerPending // the saved state is another spec's or server's
	r.metrics.moved(kind, "", api.TriggerPending)
	defer r.edit(func(s *api.TriggerStatus) { r.metrics.moved(kind, s.State, "") })
	r.running.Store(r.UID(), r)
	defer r.running.CompareAndDelete(r.UID(), r)
	var recording sync.WaitGroup
	defer recording.Wait()
	recording.Go(func() { r.record(ctx) })
	source := r.Sources[kind]
	if source == nil {
		r.SetFailing(errNoSource(kind))
		return
	}
	blocking.Remote.Supervise(ctx, SteadyRun, func() {
		if err := source.Run(ctx, r); err != nil && ctx.Err() == nil {
			r.SetFailing(err)
		}
	})
}

// UID is the trigger's.
func (r *Runner) UID() string { return r.Trigger.Meta().UID }

// Detached returns a context for work that cannot be repeated. A change to the
// trigger does not end it, and it lasts for some seconds after the server stops leading.
func (r *Runner) Detached() context.Context { return r.term.detached }

// Go starts work that may outlast the runner. The server waits for it, so it must end with Detached.
func (r *Runner) Go(work func()) { r.term.work.Go(work) }

// Cursor is the right to save how far a trigger has come.
type Cursor struct {
	store *store.Store
	uid   string
	index uint64
}

// Cursor reads the saved position, if there is one, into value. It fails if a later release has rewritten the trigger.
func (r *Runner) Cursor(ctx context.Context, value any) (*Cursor, error) {
	index, err := r.Store.CursorOf(ctx, r.Trigger, value)
	if err != nil {
		return nil, err
	}
	return &Cursor{r.Store, r.UID(), index}, nil
}

// Save stores value as JSON. It fails if another server has saved a position since, and Run should then return.
func (c *Cursor) Save(ctx context.Context, value any) error {
	index, err := c.store.MoveCursor(ctx, c.uid, c.index, value)
	if err == nil {
		c.index = index
	}
	return err
}
