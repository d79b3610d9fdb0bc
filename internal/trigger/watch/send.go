package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// retriesInPlace is how many retries of an event hold up all that follow it. They take about 8 s.
	retriesInPlace = 3
	leastReloadAt  = 1000
)

// origin is stored with an event that waits for a retry, or is dead.
type origin struct {
	trigger.Origin
	// Object is the name of what changed.
	Object string `json:"object,omitempty"`
}

// send returns once the function has taken the event, or it is stored. It fails only if ctx ends first.
func (w *watcher) send(ctx context.Context, e event) error {
	work, done := trigger.WithGrace(ctx)
	defer done()
	id := deliver.EventID(w.UID(), w.cursor.Of, e.name, e.change, e.index, string(e.body))
	call := deliver.NewEvent(w.Trigger, id, fmt.Sprintf("%s %s %.200q", e.change, e.objectType, e.name), deliver.Request{Body: e.body, Header: http.Header{
		"Content-Type":             {"application/json"},
		"X-Kubernetes-Event-Type":  {e.change},
		"X-Kubernetes-Object-Type": {e.objectType},
		"X-Fission-Watch-Name":     {w.Trigger.Meta().Name},
		"X-Fission-Watch-Index":    {strconv.FormatUint(e.index, 10)},
	}})
	d := w.NewDelivery(ctx, call, w.spec.Function, origin{trigger.Origin{UID: w.UID(), MaxRetries: trigger.Retries(w.spec.MaxRetries)}, e.name})
	setUp(d, w.UID())
	d.Function = w.spec.Function.Pick(rand.IntN)
	if stored, err := w.storeBehind(ctx, d, e.name); stored || err != nil {
		return err
	}
	lagging := func() bool { return w.lagging != nil && w.lagging() }
	if lagging() && w.postpone(work, d, e.name, nil) == nil {
		return nil
	}
	d.Postpone = func(reply *deliver.Reply) bool {
		return (d.Progress.Failures > retriesInPlace || lagging()) && w.postpone(work, d, e.name, reply.Err) == nil
	}
	if end, _ := d.Run(ctx, work); end == deliver.Stopped {
		return ctx.Err()
	}
	return nil
}

// setUp makes a watch's calls go one at a time, whether its events are fresh or stored.
func setUp(d *trigger.Delivery, uid string) {
	d.Series, d.AttemptHeader = uid, "X-Fission-Watch-Attempt"
}

// Resume has a stored event follow its watch's number of retries.
func (*Source) Resume(_ context.Context, d *trigger.Delivery, current api.EventTrigger) error {
	if watch, ok := current.(*api.Watch); ok {
		d.Policy.Retries = trigger.Retries(watch.Spec.MaxRetries)
	}
	var from origin
	err := json.Unmarshal(d.Call.Origin, &from)
	setUp(d, from.UID)
	return err
}

// storeBehind stores an event behind an earlier one about the same object, if there is one, so that it cannot overtake that.
func (w *watcher) storeBehind(ctx context.Context, d *trigger.Delivery, object string) (stored bool, err error) {
	if w.postponed[object] == "" {
		return false, ctx.Err()
	}
	err = blocking.Remote.Do(ctx, func() (err error) {
		if stored, err = w.Calls.Waiting(ctx, d.Namespace, w.postponed[object]); err != nil {
			return err
		}
		if stored {
			return w.postpone(ctx, d, object, nil)
		}
		delete(w.postponed, object)
		return nil
	}, func(err error) {
		w.Report(fmt.Errorf("%s waits for an earlier change: %s", d.Call.Event, api.AsError(err).Message))
	})
	if stored && err == nil {
		return true, nil
	}
	return false, ctx.Err()
}

// postpone leaves an event to the store.
func (w *watcher) postpone(ctx context.Context, d *trigger.Delivery, object string, cause error) error {
	if err := w.Calls.Require(); err != nil {
		return err
	}
	if !w.cursor.Postponed {
		// Where JetStream is off, a watch must not come to depend on it.
		if _, err := w.Calls.Waiting(ctx, d.Call.Namespace, d.Call.ID); err != nil {
			return err
		}
		w.cursor.Postponed, w.unsaved = true, true
	}
	// After a crash, an earlier event that came again would line up behind this one.
	if err := w.save(ctx); err != nil {
		return err
	}
	call := d.Update(cause)
	if last := w.postponed[object]; last != call.ID {
		call.After = last
	}
	if err := w.Calls.EnqueueEvent(ctx, call); err != nil {
		if w.postponed[object] == "" {
			w.postponed[object] = call.ID // it may be stored all the same
		}
		return err
	}
	if w.postponed[object] = call.ID; len(w.postponed) > w.reloadAt {
		_ = w.loadPostponed(ctx) // the next event tries again
	}
	return nil
}

// loadPostponed reads which objects have events in the store.
func (w *watcher) loadPostponed(ctx context.Context) error {
	ids, times := map[string]string{}, map[string]time.Time{}
	if w.cursor.Postponed && w.Calls.Require() == nil {
		err := w.Calls.WaitingEvents(ctx, w.Trigger.Meta().Namespace, w.UID(), func(call *deliver.Call) {
			var from origin
			if json.Unmarshal(call.Origin, &from) == nil && call.Accepted.After(times[from.Object]) {
				ids[from.Object], times[from.Object] = call.ID, call.Accepted
			}
		})
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			w.cursor.Postponed, w.unsaved = false, true
		}
	}
	w.postponed, w.reloadAt = ids, max(2*len(ids), leastReloadAt)
	return nil
}
