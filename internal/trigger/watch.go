package trigger

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

// The values of X-Kubernetes-Event-Type.
const (
	watchAdded    = "ADDED"
	watchModified = "MODIFIED"
	watchDeleted  = "DELETED"
)

const (
	// watchAttempts is small, since an event holds up those behind it.
	watchAttempts = 5

	watchSaveInterval = time.Second
	watchSaveTimeout  = 5 * time.Second
)

// watchEvent is one change, ready to send.
type watchEvent struct {
	change, objectType, name string
	index                    uint64
	body                     []byte
}

// watchCursor is how far a watch has come.
type watchCursor struct {
	// Of is the source and subject. A watch that is pointed elsewhere starts afresh.
	Of       string       `json:"of"`
	Position feedPosition `json:"position,omitzero"`
	// Known is what a watch on Consul last saw, by name.
	Known map[string]consulMark `json:"known,omitempty"`
}

// watcher is one run of a watch, from reading its cursor until its source is lost.
type watcher struct {
	*runner
	spec   api.WatchSpec
	filter watchFilter

	cursor      watchCursor
	cursorIndex uint64
	// resumed is false until the watch has a cursor for its present subject.
	resumed bool
	unsaved bool
	savedAt time.Time
}

func (r *runner) runWatch(ctx context.Context, watch *api.Watch) (err error) {
	if err := r.Watches.admitToRun(watch, r.Mirror); err != nil {
		return err
	}
	w := &watcher{runner: r, spec: watch.Spec}
	if w.filter, err = newWatchFilter(w.spec.Filter); err != nil {
		return err
	}
	if w.cursorIndex, err = r.Store.Cursor(ctx, r.uid(), &w.cursor); err != nil {
		return err
	}
	of := w.spec.Source + ":" + w.spec.Subject()
	if w.resumed = w.cursor.Of == of; !w.resumed {
		w.cursor = watchCursor{Of: of}
	}
	// If this fails, the next run only repeats some events.
	defer func() { _ = w.save(ctx) }()
	switch w.spec.Source {
	case api.WatchConsulKV:
		return w.followConsul(ctx, w.listKeys)
	case api.WatchConsulService:
		return w.followConsul(ctx, w.listInstances)
	}
	return w.followNomad(ctx)
}

// save outlasts ctx, so that an orderly stop repeats nothing.
func (w *watcher) save(ctx context.Context) error {
	if !w.unsaved {
		return nil
	}
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), watchSaveTimeout)
	defer done()
	index, err := w.Store.MoveCursor(ctx, w.uid(), w.cursorIndex, w.cursor)
	if err == nil {
		w.cursorIndex, w.unsaved, w.savedAt = index, false, time.Now()
	}
	return err
}

func (w *watcher) saveIfDue(ctx context.Context) error {
	if time.Since(w.savedAt) < watchSaveInterval {
		return nil
	}
	return w.save(ctx)
}

// wants applies the filter. An object that the filter does not fit is no match.
func (w *watcher) wants(e watchEvent) bool {
	matched, err := w.filter.matches(e.body)
	if err != nil {
		w.edit(func(s *api.TriggerStatus) {
			s.LastError = failure(fmt.Errorf("the filter cannot be applied to %s %q: %w", e.objectType, e.name, err))
		})
	}
	return matched
}

// send returns once the function has taken the event, or it is given up. It fails only if ctx ends first.
func (w *watcher) send(ctx context.Context, e watchEvent) error {
	work, done := withGrace(ctx)
	defer done()
	for attempt, waiting := 1, blocking.NewBackoff(); ctx.Err() == nil; {
		answer := w.deliver(work, message{body: e.body, header: http.Header{
			"Content-Type":             {"application/json"},
			"X-Kubernetes-Event-Type":  {e.change},
			"X-Kubernetes-Object-Type": {e.objectType},
			"X-Fission-Watch-Name":     {w.trigger.Meta().Name},
			"X-Fission-Watch-Index":    {strconv.FormatUint(e.index, 10)},
			"X-Fission-Watch-Attempt":  {strconv.Itoa(attempt)},
		}})
		switch {
		case answer.err() == nil && work.Err() == nil:
			return nil
		case ctx.Err() != nil: // the stop may be what made it fail
		case answer.unreached():
			blocking.Sleep(ctx, waiting.NextBackOff())
		case answer.rejected() || attempt == watchAttempts:
			w.report(fmt.Errorf("gave up on %s %s %q at attempt %d: %w", e.change, e.objectType, e.name, attempt, answer.err()))
			return nil
		default:
			blocking.Sleep(ctx, eventPauses.after(attempt))
			attempt++
		}
	}
	return ctx.Err()
}
