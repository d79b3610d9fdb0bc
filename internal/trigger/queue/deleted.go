package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// successorWait bounds the wait for a renamed queue to subscribe. On a work-queue stream it cannot, until the old one has gone.
const successorWait, successorPoll = 10 * time.Second, 100 * time.Millisecond

var errDeleted = errors.New("the queue was deleted before it had handled this message")

// Clean removes what a deleted trigger had in its broker, if it was a queue. It first stores the unread messages.
func (s *Source) Clean(ctx context.Context, m *trigger.Manager, uid string) error {
	var saved json.RawMessage
	index, err := m.Store.Cursor(ctx, uid, &saved)
	if err != nil {
		return err
	}
	var at cursor
	if isQueue := json.Unmarshal(saved, &at) == nil && at.Topic != ""; !isQueue {
		return nil
	}
	renamed := at.Queue != nil && awaitSuccessor(ctx, m, at.Queue)
	if at.Deleted.IsZero() {
		at.Deleted = time.Now().UTC()
		if _, err := m.Store.MoveCursor(ctx, uid, index, at); err != nil {
			return err
		}
	}
	for _, from := range append(at.Former, at.subscription) {
		if at.Queue != nil && !s.retired(from) {
			if err := s.storeUnread(ctx, m, at.Queue, from, cmp.Or(from.Until, at.Deleted), renamed); err != nil {
				return err
			}
		}
		if err := s.unsubscribe(ctx, uid, from); err != nil {
			return err
		}
	}
	return nil
}

// awaitSuccessor reports whether another queue does the work of a deleted one, as after a change of
// name. It lets that subscribe first, so that no message falls between the two.
func awaitSuccessor(ctx context.Context, m *trigger.Manager, old *api.Queue) bool {
	found := m.Mirror.First(1, func(key api.Key, o api.Object) bool {
		q, ok := o.(*api.Queue)
		return ok && key.Namespace == old.Metadata.Namespace && q.Spec.Type == old.Spec.Type && q.Spec.Topic == old.Spec.Topic &&
			reflect.DeepEqual(q.Spec.Function, old.Spec.Function)
	})
	if len(found) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, successorWait)
	defer cancel()
	for {
		if r := m.Runner(found[0].Meta().UID); r != nil && r.Status().State == api.TriggerActive || !blocking.Sleep(ctx, successorPoll) {
			return true
		}
	}
}

// storeUnread makes dead letters of a subscription's backlog, so that deleting a queue stops its
// calls and loses nothing. If the queue was only renamed, the messages are stored as calls to make.
func (s *Source) storeUnread(ctx context.Context, m *trigger.Manager, q *api.Queue, from subscription, until time.Time, renamed bool) error {
	conn, err := s.dial(ctx, q.Metadata.UID, from)
	if err != nil {
		return err
	}
	defer conn.Close()
	log, letters := m.Logger.With("namespace", q.Metadata.Namespace, "queue", q.Metadata.Name, "topic", from.Topic), 0
	err = drain(ctx, conn, from.Topic, until, func(message broker.Message) error {
		call, origin := newEvent(q, from, message)
		d := m.NewDelivery(ctx, call, q.Spec.Function, origin)
		d.Function = q.Spec.Function.Pick(rand.IntN)
		if renamed && m.Calls.EnqueueEvent(ctx, d.Update(nil)) == nil {
			return nil
		}
		err := d.Abandon(ctx, errDeleted)
		if err == nil {
			letters++
		}
		return err
	})
	if letters > 0 {
		log.Warn("a deleted queue's unread messages are now dead letters", "count", letters)
	}
	if err != nil {
		return fmt.Errorf("the unread messages of %s wait in the topic %q: %w", api.KeyOf(q), from.Topic, err)
	}
	return nil
}
