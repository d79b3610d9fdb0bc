package deliver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

const (
	// maxWaitingCalls also bounds the leader's memory, which holds the name of each.
	maxWaitingCalls = 100_000
	storeTimeout    = 10 * time.Second
)

// StoreConfig says how calls are kept.
type StoreConfig struct {
	Retention, DeadLetterRetention time.Duration
	// MaxBytes is for each stream. It is 0 unless the operator has set it.
	MaxBytes int64
}

// Store keeps waiting calls, results and dead letters in JetStream. It connects when it is first used.
type Store struct {
	nats   *natsconn.Config
	config StoreConfig

	opening singleflight.Group
	// prepared says that the streams were found as configured, and have not failed since.
	prepared atomic.Bool
	backlog  backlog

	mu     sync.Mutex
	js     jetstream.JetStream
	closed bool
}

// NewStore does no I/O.
func NewStore(nats *natsconn.Config, config StoreConfig) *Store {
	return &Store{nats: nats, config: config}
}

// Require fails if the server is not set up to store calls. It does no I/O.
func (s *Store) Require() error { return s.nats.Require() }

// Close drops the connection for good.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.js != nil {
		s.js.Conn().Close()
	}
}

// Connection returns the store's connection, which its other users must not close.
func (s *Store) Connection() (jetstream.JetStream, error) {
	found, err, _ := s.opening.Do("connection", func() (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed && (s.js == nil || s.js.Conn().IsClosed()) {
			// A buffer would store a call after its caller was told that it failed.
			conn, err := s.nats.Connect("bivy-async", nats.ReconnectBufSize(-1))
			if err != nil {
				return nil, err
			}
			js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(storeTimeout))
			if err != nil {
				conn.Close()
				return nil, err
			}
			s.js = js
		}
		if s.closed || !s.js.Conn().IsConnected() {
			return nil, api.Errorf(api.ErrorUnavailable, "NATS: the connection is lost")
		}
		return s.js, nil
	})
	js, _ := found.(jetstream.JetStream)
	return js, err
}

// use runs work on streams that exist. A failure of NATS becomes api.ErrorUnavailable.
func (s *Store) use(ctx context.Context, work func(*streamSet) error) error {
	js, err := s.Connection()
	if err == nil && !s.prepared.Load() {
		err = s.prepare(ctx, js)
	}
	if err == nil {
		err = work(&streamSet{js, map[streamKind]jetstream.Stream{}})
	}
	if _, ours := errors.AsType[*api.Error](err); ours || err == nil {
		return err
	}
	s.prepared.Store(false) // NATS may come back without the streams
	return api.Errorf(api.ErrorUnavailable, "NATS JetStream: %v", err)
}

func (s *Store) prepare(ctx context.Context, js jetstream.JetStream) error {
	_, err, _ := s.opening.Do("streams", func() (any, error) {
		ctx := context.WithoutCancel(ctx) // other callers may be waiting for this one's work
		for _, kind := range []streamKind{resultStream, deadStream, callStream} {
			_, err := natsconn.EnsureStream(ctx, js, kind.name(), s.nats.Replicas, func(info *jetstream.StreamInfo) error {
				return s.configure(ctx, js, kind, info)
			})
			if err != nil {
				return nil, fmt.Errorf("preparing the stream %s: %w", kind.name(), err)
			}
		}
		s.prepared.Store(true)
		return nil, nil
	})
	return err
}

func (s *Store) configure(ctx context.Context, js jetstream.JetStream, kind streamKind, info *jetstream.StreamInfo) (err error) {
	config := &info.Config
	config.Subjects, config.MaxMsgsPerSubject = []string{kind.subject("*", "*", "*")}, 1
	switch kind {
	case callStream:
		config.Discard, config.MaxMsgs = jetstream.DiscardNew, maxWaitingCalls
	case resultStream:
		config.MaxAge = s.config.Retention
	case deadStream:
		config.Discard, config.MaxAge = jetstream.DiscardNew, s.config.DeadLetterRetention
	}
	if config.MaxAge != 0 { // NATS allows no longer window
		config.Duplicates = min(config.Duplicates, config.MaxAge)
	}
	switch {
	case s.config.MaxBytes == 0 && config.MaxBytes <= 0:
		config.MaxBytes, _, err = natsconn.Allowance(ctx, js)
	// NATS would delete what does not fit in a lower limit.
	case s.config.MaxBytes != 0 && (kind == resultStream || int64(info.State.Bytes) <= s.config.MaxBytes):
		config.MaxBytes = s.config.MaxBytes
	}
	return err
}
