package jetstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

const (
	topicStreamPrefix = "bivy-topic-"
	// retention is how long the streams that Bivy creates keep a message that no subscription needs.
	retention = 7 * 24 * time.Hour
	// retentionKey, in a stream's metadata, says so to trim. JetStream's own max_age would drop unhandled messages too.
	retentionKey = "bivy_retention"
	trimInterval = 30 * time.Second
)

func topicStreamName(topic string) string {
	// A name cannot hold dots, so the hash keeps a.b apart from a_b.
	hash := sha256.Sum256([]byte(topic))
	return fmt.Sprintf("%s%.64s-%x", topicStreamPrefix, strings.ReplaceAll(topic, ".", "_"), hash[:6])
}

// topicStream finds the stream that covers a topic, or else creates one. It changes none but Bivy's own.
func topicStream(ctx context.Context, js jetstream.JetStream, topic string, replicas int) (jetstream.Stream, error) {
	name, err := js.StreamNameBySubject(ctx, topic)
	if err == nil && name != topicStreamName(topic) {
		return js.Stream(ctx, name)
	} else if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	return natsconn.EnsureStream(ctx, js, topicStreamName(topic), replicas, func(info *jetstream.StreamInfo) error {
		config := &info.Config
		if info.Created.IsZero() {
			size, required, err := natsconn.Allowance(ctx, js)
			if err != nil {
				return err
			}
			if config.Subjects, config.MaxAge = []string{topic}, retention; required {
				config.MaxBytes, config.Discard = size, jetstream.DiscardNew
			}
		}
		// Any other max_age is an operator's choice.
		if config.MaxAge == retention && config.Metadata[retentionKey] == "" {
			if config.Metadata == nil {
				config.Metadata = map[string]string{}
			}
			config.MaxAge, config.Metadata[retentionKey] = 0, retention.String()
		}
		return nil
	})
}

// TrimTopics trims at intervals until ctx ends. Only one server should run it. It borrows
// a connection, since an account that is at its limit of connections would refuse another.
func TrimTopics(ctx context.Context, connection func() (jetstream.JetStream, error), replicas int, log hclog.Logger) {
	for logged := ""; blocking.Sleep(ctx, trimInterval); {
		js, err := connection()
		if err != nil {
			continue // each queue reports that
		}
		if err := trimAll(ctx, js, replicas, time.Now()); err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			log.Warn("cannot remove old messages from topics", "error", err)
		}
	}
}

// trimAll removes the messages that every subscription has handled from the streams that Bivy created: those
// that are past their retention, or all if the stream is half full. It also adds replicas where it now can.
func trimAll(ctx context.Context, js jetstream.JetStream, replicas int, now time.Time) error {
	var topics []string
	streams := js.ListStreams(ctx)
	for info := range streams.Info() {
		if config := info.Config; len(config.Subjects) > 0 && config.Name == topicStreamName(config.Subjects[0]) {
			topics = append(topics, config.Subjects[0])
		}
	}
	problems := []error{streams.Err()}
	for _, topic := range topics {
		stream, err := topicStream(ctx, js, topic, replicas)
		if err == nil {
			err = trim(ctx, stream, now)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("trimming %q: %w", topic, err))
		}
	}
	return errors.Join(problems...)
}

func trim(ctx context.Context, stream jetstream.Stream, now time.Time) error {
	config, state := stream.CachedInfo().Config, stream.CachedInfo().State
	keep, err := time.ParseDuration(config.Metadata[retentionKey])
	if trimmed := err == nil && config.Retention == jetstream.LimitsPolicy; !trimmed || state.Msgs == 0 {
		return nil
	}
	halfFull := config.MaxBytes > 0 && int64(state.Bytes) > config.MaxBytes/2 && state.Consumers > 0
	last := state.LastSeq
	if !halfFull {
		if state.FirstTime.After(now.Add(-keep)) {
			return nil
		}
		if last, err = lastBefore(ctx, stream, now.Add(-keep)); err != nil {
			return err
		}
	}
	consumers, listed := stream.ListConsumers(ctx), 0
	for consumer := range consumers.Info() {
		handled := consumer.AckFloor.Stream
		if listed++; consumer.NumAckPending == 0 { // the floor of one that has had nothing yet is 0
			handled = consumer.Delivered.Stream
		}
		last = min(last, handled)
	}
	// A cluster leaves a consumer that has no leader out of the list.
	if err := consumers.Err(); err != nil || listed < state.Consumers || last < state.FirstSeq {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(last+1))
}

// lastBefore returns the sequence of the last message that was stored before a time.
func lastBefore(ctx context.Context, stream jetstream.Stream, at time.Time) (uint64, error) {
	probe, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &at, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true,
	})
	if err != nil {
		return 0, err
	}
	return probe.CachedInfo().Delivered.Stream, stream.DeleteConsumer(ctx, probe.CachedInfo().Name)
}
