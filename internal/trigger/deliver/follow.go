package deliver

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// followChecks, one a second, is how long Follow lasts. Starting over finds any call that a change of the stream's leader hid.
	followChecks = 300
	// stallChecks is how long a stored call may go unannounced.
	stallChecks = 3
	// prepareChecks is the time between looks at the streams' settings: a broker may have joined, or an older server may have reset them.
	prepareChecks = 60
)

// Follow tells found of every waiting call, and then of each new one, for some minutes or until it fails. It creates
// no stream, so that an unused feature reserves no storage: with none, it returns nil at once.
func (s *Store) Follow(ctx context.Context, found func(Ref)) error {
	js, err := s.Connection()
	if err != nil {
		return err
	}
	all := &streamSet{js, map[streamKind]jetstream.Stream{}}
	stream, err := all.stream(ctx, callStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	// The library's ordered consumer can hang for good when its broker is killed.
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		HeadersOnly: true, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	var count uint64
	var seen atomic.Uint64
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		// After one that was lost on its way, the rest are ignored, which shows as a stall.
		if meta, err := msg.Metadata(); err == nil && meta.Sequence.Consumer == count+1 {
			if ref, ok := parseSubject(msg.Subject()); ok {
				ref.sequence = meta.Sequence.Stream
				found(ref)
			}
			count++
			seen.Store(meta.Sequence.Stream)
		}
	})
	if err != nil {
		return err
	}
	defer consuming.Stop()
	reconnects := js.Conn().Stats().Reconnects
	var awaited uint64
	for check, stalled := 0, 0; check < followChecks && blocking.Sleep(ctx, time.Second); check++ {
		if conn := js.Conn(); !conn.IsConnected() || conn.Stats().Reconnects != reconnects {
			return errors.New("the connection to NATS was lost")
		}
		next, err := all.next(ctx, callStream, callStream.subject("*", "*", "*"), seen.Load()+1)
		if err == nil && check%prepareChecks == 0 {
			err = s.prepare(ctx, js)
		}
		if err != nil {
			return err
		}
		if next == 0 || next != awaited {
			awaited, stalled = next, 0
		} else if stalled++; stalled == stallChecks {
			return errors.New("NATS has stopped announcing stored calls")
		}
	}
	return nil
}
