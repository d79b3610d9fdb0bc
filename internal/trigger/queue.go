package trigger

import (
	"context"
	"encoding/json"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// maxQueueWindow bounds the messages that one queue holds in memory.
const maxQueueWindow = 1000

// queueCursor says where a queue has its durable subscription. The broker keeps the position.
type queueCursor struct {
	Type  string `json:"queue_type"`
	Topic string `json:"queue_topic"`
}

func (r *runner) runQueue(ctx context.Context, q *api.Queue) error {
	if err := r.recordSubscription(ctx, queueCursor{q.Spec.Type, q.Spec.Topic}); err != nil {
		return err
	}
	consumer := &queueConsumer{
		queue: q, host: r,
		dial:   func() (broker.Conn, error) { return r.NATS.dialBroker(q.Spec.Type, r.uid()) },
		limits: func() queueLimits { return r.queueLimits(q) },
	}
	consumer.run(ctx)
	return nil
}

// recordSubscription comes before subscribing, so that no subscription is ever left behind unknown.
func (r *runner) recordSubscription(ctx context.Context, next queueCursor) error {
	var last queueCursor
	index, err := r.Store.Cursor(ctx, r.uid(), &last)
	if err != nil || last == next {
		return err
	}
	if index != 0 {
		if err := r.unsubscribe(ctx, r.uid(), last); err != nil {
			return err
		}
	}
	_, err = r.Store.MoveCursor(ctx, r.uid(), index, next)
	return err
}

func (r *runner) queueLimits(q *api.Queue) queueLimits {
	limits := queueLimits{window: min(r.publisher.room(q.Metadata.Namespace, q.Spec.Function), maxQueueWindow)}
	for _, share := range q.Spec.Function.Shares() {
		if f := r.Mirror.Function(q.Metadata.Namespace, share.Name); f != nil {
			spec := &f.Spec
			if v := f.Status.Version(share.Version); v != nil {
				spec = &v.Spec
			}
			limits.call = max(limits.call, time.Duration(spec.LoadTimeout+spec.Timeout))
		}
	}
	return limits
}

// forgetQueue removes what a deleted trigger had in its broker, if it was a queue.
func (m *manager) forgetQueue(ctx context.Context, uid string) error {
	var saved json.RawMessage
	if _, err := m.Store.Cursor(ctx, uid, &saved); err != nil {
		return err
	}
	var cursor queueCursor
	if isQueue := json.Unmarshal(saved, &cursor) == nil && cursor.Topic != ""; !isQueue {
		return nil
	}
	return m.unsubscribe(ctx, uid, cursor)
}

func (m *manager) unsubscribe(ctx context.Context, uid string, cursor queueCursor) error {
	// A broker that the operator has retired must not keep a queue from moving to another.
	if m.NATS.Admit(&api.Queue{Spec: api.QueueSpec{Type: cursor.Type}}) != nil {
		return nil
	}
	conn, err := m.NATS.dialBroker(cursor.Type, uid)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Unsubscribe(ctx, cursor.Topic)
}
