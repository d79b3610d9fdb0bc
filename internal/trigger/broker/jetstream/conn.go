package jetstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

const (
	// ackWait is how long the messages of a dead process wait for its successor.
	ackWait = 5 * broker.ExtendInterval
	// overStreamLimit is the server's code for a message above a stream's max_msg_size.
	overStreamLimit jetstream.ErrorCode = 10054
)

type conn struct {
	*natsconn.Link
	api       jetstream.JetStream
	durable   string
	replicas  int
	consumer  jetstream.Consumer
	consuming jetstream.ConsumeContext
	unwatch   func() bool
}

var _ interface {
	broker.Preparer
	broker.Counter
	broker.Drainer
} = (*conn)(nil)

func (c *conn) stream(ctx context.Context, topic string) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
	defer cancel()
	stream, err := topicStream(ctx, c.api, topic, c.replicas)
	if err != nil {
		return nil, fmt.Errorf("JetStream: finding or creating a stream for %q: %w", topic, err)
	}
	return stream, nil
}

// consumerName is the durable's name, unless a subscription to another topic of the same stream has that.
func (c *conn) consumerName(ctx context.Context, stream, topic string) (string, error) {
	hash := sha256.Sum256([]byte(topic))
	second := fmt.Sprintf("%s-%x", c.durable, hash[:6])
	if _, err := c.api.Consumer(ctx, stream, second); !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return second, err
	}
	first, err := c.api.Consumer(ctx, stream, c.durable)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		return c.durable, nil
	case err == nil && first.CachedInfo().Config.FilterSubject != topic:
		return second, nil
	}
	return c.durable, err
}

func (c *conn) Prepare(ctx context.Context, topic string) error {
	_, err := c.stream(ctx, topic)
	return err
}

func (c *conn) Subscribe(ctx context.Context, s broker.Subscription) error {
	stream, err := c.stream(ctx, s.Topic)
	if err != nil {
		return err
	}
	config := jetstream.ConsumerConfig{
		FilterSubject: s.Topic, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: s.Window,
	}
	// A work queue holds only what is still to do, and allows no other start.
	if stream.CachedInfo().Config.Retention == jetstream.WorkQueuePolicy {
		config.DeliverPolicy = jetstream.DeliverAllPolicy
	}
	brief, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
	defer cancel()
	if config.Durable, err = c.consumerName(brief, stream.CachedInfo().Config.Name, s.Topic); err == nil {
		c.consumer, err = stream.CreateOrUpdateConsumer(brief, config)
	}
	if err == nil {
		c.consuming, err = c.consumer.Consume(func(m jetstream.Msg) { c.deliver(m, s.Handle) },
			jetstream.PullHeartbeat(5*time.Second), jetstream.ConsumeErrHandler(c.consumeFailed))
	}
	if err != nil {
		return fmt.Errorf("JetStream: subscribing to %q: %w", s.Topic, err)
	}
	c.unwatch = context.AfterFunc(ctx, c.consuming.Drain)
	return nil
}

func (c *conn) consumeFailed(_ jetstream.ConsumeContext, err error) {
	if !errors.Is(err, jetstream.ErrConsumerLeadershipChanged) {
		c.Lose(fmt.Errorf("JetStream: %w", err))
	}
}

func (c *conn) deliver(m jetstream.Msg, handle func(broker.Message)) {
	if message, err := newMessage(m); err != nil {
		c.Lose(err)
	} else {
		handle(message)
	}
}

func newMessage(m jetstream.Msg) (broker.Message, error) {
	meta, err := m.Metadata()
	if err != nil {
		return broker.Message{}, fmt.Errorf("JetStream: %w", err)
	}
	return broker.Message{
		Content: broker.Content{Header: m.Headers(), Data: m.Data()},
		ID:      natsconn.MessageID(meta.Sequence.Stream, meta.Timestamp), Position: meta.Sequence.Stream, Stored: meta.Timestamp,
		Repeated: meta.NumDelivered > 1, Ack: m.Ack,
		// After a failure of either, the deadline does the job.
		Extend: func() { _ = m.InProgress() },
		Return: func() { _ = m.Nak() },
	}, nil
}

func (c *conn) CaughtUp(ctx context.Context, late int) (bool, error) {
	undelivered, unacknowledged, err := c.backlog(ctx)
	return err == nil && (undelivered == 0 || late > 0) && unacknowledged <= late, err
}

func (c *conn) backlog(ctx context.Context) (undelivered, unacknowledged int, err error) {
	ctx, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
	defer cancel()
	info, err := c.consumer.Info(ctx)
	if err != nil {
		return 0, 0, fmt.Errorf("JetStream: %w", err)
	}
	return int(info.NumPending), info.NumAckPending, nil
}

func (c *conn) Unsubscribe(ctx context.Context, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
	defer cancel()
	stream, err := c.api.StreamNameBySubject(ctx, topic)
	var name string
	if err == nil {
		name, err = c.consumerName(ctx, stream, topic)
	}
	if err == nil {
		err = c.api.DeleteConsumer(ctx, stream, name)
	}
	if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) || isOff(err) {
		return nil
	}
	return fmt.Errorf("JetStream: unsubscribing from %q: %w", topic, err)
}

func (c *conn) Publish(ctx context.Context, topic string, content broker.Content) error {
	ctx, cancel := context.WithTimeout(ctx, natsconn.RequestTimeout)
	defer cancel()
	msg := &nats.Msg{Subject: topic, Header: content.Header, Data: content.Data}
	_, err := c.api.PublishMsg(ctx, msg)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err = c.Prepare(ctx, topic); err == nil {
			_, err = c.api.PublishMsg(ctx, msg)
		}
	}
	if errors.Is(err, nats.ErrMaxPayload) || natsconn.Refused(err, overStreamLimit) {
		return broker.ErrTooLarge
	}
	return err
}

func (c *conn) MaxSize() int { return int(c.NATS.MaxPayload()) }

func (c *conn) Close() {
	if c.consuming != nil {
		c.unwatch()
		c.consuming.Stop()
	}
	_ = c.NATS.FlushTimeout(time.Second) // an acknowledgement that is lost only repeats a delivery
	c.NATS.Close()
}

// isOff reports whether err says that NATS has no JetStream, so that nothing was ever stored in it.
func isOff(err error) bool {
	return errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
}
