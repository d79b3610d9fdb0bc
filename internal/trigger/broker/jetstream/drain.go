package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// drainBatch is small, so that each message is kept well within ackWait.
const drainBatch = 16

func (c *conn) Drain(ctx context.Context, topic string, until time.Time, keep func(broker.Message) error) error {
	consumer, err := c.existingConsumer(ctx, topic)
	if err != nil || consumer == nil {
		return err
	}
	c.consumer = consumer
	// Messages that a dead process holds come again at their deadline, after later ones.
	for late := false; ctx.Err() == nil; {
		undelivered, unacknowledged, err := c.backlog(ctx)
		if err != nil || unacknowledged == 0 && (undelivered == 0 || late) {
			return err
		}
		batch, err := consumer.Fetch(min(undelivered+unacknowledged, drainBatch), jetstream.FetchMaxWait(time.Second))
		if err != nil {
			return fmt.Errorf("JetStream: %w", err)
		}
		for delivered := range batch.Messages() {
			m, err := newMessage(delivered)
			if err != nil {
				return err
			}
			if m.Stored.After(until) {
				late = true
			} else if err := keep(m); err != nil {
				return err
			}
			brief, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
			_ = delivered.DoubleAck(brief) // if it is lost, the message comes again
			cancel()
		}
		if err := batch.Error(); err != nil {
			return fmt.Errorf("JetStream: %w", err)
		}
	}
	return ctx.Err()
}

// existingConsumer returns nil if there is none, or if its stream is a work queue, which keeps the backlog for the next one.
func (c *conn) existingConsumer(ctx context.Context, topic string) (consumer jetstream.Consumer, err error) {
	ctx, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
	defer cancel()
	var stream jetstream.Stream
	name, err := c.api.StreamNameBySubject(ctx, topic)
	if err == nil {
		stream, err = c.api.Stream(ctx, name)
	}
	if err == nil && stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy {
		if name, err = c.consumerName(ctx, name, topic); err == nil {
			consumer, err = stream.Consumer(ctx, name)
		}
	}
	switch {
	case err == nil:
		return consumer, nil
	case errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) || isOff(err):
		return nil, nil
	}
	return nil, fmt.Errorf("JetStream: finding the subscription to %q: %w", topic, err)
}
