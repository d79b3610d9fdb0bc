package broker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ackWait is how long the messages of a dead process wait for its successor.
	ackWait = 5 * ExtendInterval
	// retention applies to the streams that Bivy creates.
	retention = 7 * 24 * time.Hour
	// overStreamLimit is the server's code for a message above a stream's max_msg_size.
	overStreamLimit jetstream.ErrorCode = 10054
)

type jetStream struct {
	*link
	api       jetstream.JetStream
	replicas  int
	consuming jetstream.ConsumeContext
	unwatch   func() bool
}

// DialJetStream connects to JetStream. The streams that it creates have that many replicas.
func DialJetStream(dial Dialer, durable string, replicas int) (Conn, error) {
	l, err := dialLink(dial, durable)
	if err != nil {
		return nil, err
	}
	api, err := jetstream.New(l.nats)
	if err != nil {
		l.nats.Close()
		return nil, err
	}
	return &jetStream{link: l, api: api, replicas: replicas}, nil
}

// stream finds the stream that covers a topic, or else creates one.
func (j *jetStream) stream(ctx context.Context, topic string) (stream jetstream.Stream, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name, err := j.api.StreamNameBySubject(ctx, topic)
	switch {
	case err == nil:
		stream, err = j.api.Stream(ctx, name)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		// A name cannot hold dots, so the hash keeps a.b apart from a_b.
		hash := sha256.Sum256([]byte(topic))
		stream, err = j.api.CreateStream(ctx, jetstream.StreamConfig{
			Name:     fmt.Sprintf("bivy-topic-%.64s-%x", strings.ReplaceAll(topic, ".", "_"), hash[:6]),
			Subjects: []string{topic}, Storage: jetstream.FileStorage, Replicas: j.replicas, MaxAge: retention,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("JetStream: finding or creating a stream for %q: %w", topic, err)
	}
	return stream, nil
}

func (j *jetStream) Prepare(ctx context.Context, topic string) error {
	_, err := j.stream(ctx, topic)
	return err
}

func (j *jetStream) Subscribe(ctx context.Context, s Subscription) error {
	stream, err := j.stream(ctx, s.Topic)
	if err != nil {
		return err
	}
	config := jetstream.ConsumerConfig{
		Durable: j.durable, FilterSubject: s.Topic, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: s.Window,
	}
	// A work queue holds only what is still to do, and allows no other start.
	if stream.CachedInfo().Config.Retention == jetstream.WorkQueuePolicy {
		config.DeliverPolicy = jetstream.DeliverAllPolicy
	}
	brief, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := stream.CreateOrUpdateConsumer(brief, config)
	if err == nil {
		j.consuming, err = consumer.Consume(func(m jetstream.Msg) { j.deliver(m, s.Handle) },
			jetstream.PullHeartbeat(5*time.Second), jetstream.ConsumeErrHandler(j.consumeFailed))
	}
	if err != nil {
		return fmt.Errorf("JetStream: subscribing to %q: %w", s.Topic, err)
	}
	j.unwatch = context.AfterFunc(ctx, j.consuming.Drain)
	return nil
}

func (j *jetStream) consumeFailed(_ jetstream.ConsumeContext, err error) {
	if !errors.Is(err, jetstream.ErrConsumerLeadershipChanged) {
		j.lose(fmt.Errorf("JetStream: %w", err))
	}
}

func (j *jetStream) deliver(m jetstream.Msg, handle func(Message)) {
	meta, err := m.Metadata()
	if err != nil {
		j.lose(fmt.Errorf("JetStream: %w", err))
		return
	}
	handle(Message{
		ID: ID{meta.Sequence.Stream, meta.Timestamp.UnixNano()}, Data: m.Data(), Deliveries: int(meta.NumDelivered), Ack: m.Ack,
		// After a failure of either, the deadline does the job.
		Extend: func() { _ = m.InProgress() },
		Return: func(delay time.Duration) { _ = m.NakWithDelay(delay) },
	})
}

func (j *jetStream) Unsubscribe(ctx context.Context, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := j.api.StreamNameBySubject(ctx, topic)
	if err == nil {
		err = j.api.DeleteConsumer(ctx, stream, j.durable)
	}
	// Where JetStream is off, a subscription was never made.
	if err == nil || errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) ||
		errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		return nil
	}
	return fmt.Errorf("JetStream: unsubscribing from %q: %w", topic, err)
}

func (j *jetStream) Publish(ctx context.Context, topic string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := j.api.Publish(ctx, topic, data)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err = j.Prepare(ctx, topic); err == nil {
			_, err = j.api.Publish(ctx, topic, data)
		}
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); errors.Is(err, nats.ErrMaxPayload) || ok && refusal.ErrorCode == overStreamLimit {
		return ErrTooLarge
	}
	return err
}

func (j *jetStream) MaxSize() int { return int(j.nats.MaxPayload()) }

func (j *jetStream) Close() {
	if j.consuming != nil {
		j.unwatch()
		j.consuming.Stop()
	}
	_ = j.nats.FlushTimeout(time.Second) // an acknowledgement that is lost only repeats a delivery
	j.nats.Close()
}
