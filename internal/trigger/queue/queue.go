// Package queue calls a function with each message of a topic, through any broker.
package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// Source runs queues.
type Source struct {
	brokers broker.Set
	// outboxes has one for each broker.
	outboxes map[string]*outbox
}

var _ interface {
	trigger.Admitter
	trigger.Resumer
	trigger.Releaser
	trigger.Cleaner
} = (*Source)(nil)

// New does no I/O.
func New(brokers broker.Set) *Source {
	s := &Source{brokers: brokers, outboxes: map[string]*outbox{}}
	for queueType := range brokers {
		s.outboxes[queueType] = &outbox{}
	}
	return s
}

// Admit fails if the server lacks the queue's broker.
func (s *Source) Admit(t api.EventTrigger) error { return s.brokers.Require(t.(*api.Queue).Spec.Type) }

// subscription says where a queue has a durable subscription. The broker keeps the position.
type subscription struct {
	Type  string `json:"queue_type"`
	Topic string `json:"queue_topic"`
	// Until is when the queue moved on to another. It is zero for the present one.
	Until time.Time `json:"until,omitzero"`
}

func (s subscription) former() bool { return !s.Until.IsZero() }

type cursor struct {
	subscription
	// Former has the subscriptions whose backlogs are still to be handled, oldest first.
	Former []subscription `json:"former,omitempty"`
	// Queue is the one that last ran, for storing its unread messages once it is deleted.
	Queue *api.Queue `json:"queue,omitempty"`
	// Deleted is where its backlog ends, however long that takes to store.
	Deleted time.Time `json:"deleted,omitzero"`
}

func (c cursor) movedTo(next subscription, now time.Time) cursor {
	former := slices.DeleteFunc(slices.Clone(c.Former), func(s subscription) bool { return s.Type == next.Type && s.Topic == next.Topic })
	if c.Topic != "" {
		former = append(former, subscription{c.Type, c.Topic, now})
	}
	return cursor{subscription: next, Former: former}
}

// Run implements trigger.Source.
func (s *Source) Run(ctx context.Context, r *trigger.Runner) error {
	q := r.Trigger.(*api.Queue)
	var at cursor
	saved, err := r.Cursor(ctx, &at)
	if err != nil {
		return err
	}
	// The cursor comes before the subscription, so that none is ever left behind unknown.
	if present := (subscription{Type: q.Spec.Type, Topic: q.Spec.Topic}); at.subscription != present {
		at = at.movedTo(present, time.Now().UTC())
	}
	if at.Queue == nil || at.Queue.Metadata.ResourceVersion != q.Metadata.ResourceVersion {
		at.Queue, at.Deleted = q, time.Time{}
		if err := saved.Save(ctx, at); err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var finishing sync.WaitGroup
	// Two subscriptions that were made at once could take the same name.
	finish := sync.OnceFunc(func() {
		finishing.Go(func() {
			if err = s.finishFormer(ctx, r, at, saved); err != nil {
				stop()
			}
		})
	})
	s.consume(ctx, r, at.subscription, func() { r.SetActive(); finish() })
	finishing.Wait()
	return err
}

// finishFormer handles what was waiting in the queue's earlier topics when it left them.
func (s *Source) finishFormer(ctx context.Context, r *trigger.Runner, at cursor, saved *trigger.Cursor) (err error) {
	for len(at.Former) > 0 && err == nil {
		from := at.Former[0]
		if !s.retired(from) {
			s.consume(ctx, r, from, r.SetActive)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err = s.unsubscribe(ctx, r.UID(), from); err == nil {
			at.Former = at.Former[1:]
			err = saved.Save(ctx, at)
		}
	}
	return err
}

// retired reports whether the operator has taken a subscription's broker out of the configuration.
// A broker that only a later release knows is not retired, so its subscriptions are kept for that release.
func (s *Source) retired(from subscription) bool {
	b := s.brokers[from.Type]
	return b != nil && b.Require() != nil
}

func (s *Source) dial(ctx context.Context, uid string, from subscription) (broker.Conn, error) {
	client := broker.Client{Durable: uid, Name: uid}
	if from.former() {
		client.Name += "-former"
	}
	return s.brokers.Dial(ctx, from.Type, client)
}

func (s *Source) unsubscribe(ctx context.Context, uid string, from subscription) error {
	if s.retired(from) {
		return nil
	}
	conn, err := s.dial(ctx, uid, from)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Unsubscribe(ctx, from.Topic)
}
