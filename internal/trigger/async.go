package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
)

const (
	// maxWaitingCalls also bounds the leader's memory, which holds the name of each.
	maxWaitingCalls = 100_000
	asyncTimeout    = 15 * time.Second
)

// AsyncConfig is the server's async block.
type AsyncConfig struct {
	Retention           string `hcl:"retention,optional"`
	DeadLetterRetention string `hcl:"dead_letter_retention,optional"`
	MaxRetries          *int   `hcl:"max_retries,optional"`
	// Storage is the MiB for each of waiting calls, results and dead letters.
	Storage int `hcl:"storage,optional"`
}

// Validate reports all mistakes together.
func (c *AsyncConfig) Validate() error {
	var mistakes []error
	for _, setting := range [][2]string{{"retention", c.Retention}, {"dead_letter_retention", c.DeadLetterRetention}} {
		if d, err := time.ParseDuration(setting[1]); setting[1] != "" && (err != nil || d < time.Second) {
			mistakes = append(mistakes, fmt.Errorf(`async.%s: %q is not a duration of a second or more, such as "24h"`, setting[0], setting[1]))
		}
	}
	if n := c.maxRetries(); n < 0 || n > 100 {
		mistakes = append(mistakes, errors.New("async.max_retries: must be between 0 and 100"))
	}
	if c.Storage != 0 && (c.Storage < 4 || c.Storage > 1<<20) {
		mistakes = append(mistakes, errors.New("async.storage: must be between 4 and 1048576 MiB"))
	}
	return errors.Join(mistakes...)
}

func (c *AsyncConfig) retention() time.Duration {
	d, _ := time.ParseDuration(c.Retention) // zero if unset
	return cmp.Or(d, 24*time.Hour)
}

func (c *AsyncConfig) deadLetterRetention() time.Duration {
	d, _ := time.ParseDuration(c.DeadLetterRetention) // zero if unset
	return cmp.Or(d, 7*24*time.Hour)
}

func (c *AsyncConfig) maxRetries() int {
	if c.MaxRetries == nil {
		return 3
	}
	return *c.MaxRetries
}

func (c *AsyncConfig) maxBytes() int64 { return int64(cmp.Or(c.Storage, 256)) << 20 }

// Invocations keeps async calls in JetStream. It connects when it is first used.
type Invocations struct {
	nats    *NATSConfig
	config  *AsyncConfig
	mirror  *store.Mirror
	log     hclog.Logger
	metrics asyncMetrics

	opening singleflight.Group
	// prepared says that the streams were found as configured, and have not failed since.
	prepared atomic.Bool
	backlog  backlog

	mu     sync.Mutex
	js     jetstream.JetStream
	closed bool
}

// NewInvocations does no I/O.
func NewInvocations(broker *NATSConfig, config *AsyncConfig, mirror *store.Mirror, log hclog.Logger) *Invocations {
	return &Invocations{nats: broker, config: config, mirror: mirror, log: log, metrics: newAsyncMetrics()}
}

// Close drops the connection for good.
func (v *Invocations) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed = true; v.js != nil {
		v.js.Conn().Close()
	}
}

func (v *Invocations) connection() (jetstream.JetStream, error) {
	found, err, _ := v.opening.Do("connection", func() (any, error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if !v.closed && (v.js == nil || v.js.Conn().IsClosed()) {
			// A buffer would store a call after its caller was told that it failed.
			conn, err := v.nats.connect("bivy-async", nats.ReconnectBufSize(-1))
			if err != nil {
				return nil, err
			}
			js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(asyncTimeout))
			if err != nil {
				conn.Close()
				return nil, err
			}
			v.js = js
		}
		if v.closed || !v.js.Conn().IsConnected() {
			return nil, api.Errorf(api.ErrorUnavailable, "NATS: the connection is lost")
		}
		return v.js, nil
	})
	js, _ := found.(jetstream.JetStream)
	return js, err
}

// open returns a connection on which the streams exist.
func (v *Invocations) open(ctx context.Context) (jetstream.JetStream, error) {
	js, err := v.connection()
	if err != nil || v.prepared.Load() {
		return js, err
	}
	_, err, _ = v.opening.Do("streams", func() (any, error) {
		for _, s := range []shelf{resultShelf, deadShelf, callShelf} {
			// Other callers may be waiting for this one's work.
			if _, err := js.CreateOrUpdateStream(context.WithoutCancel(ctx), v.streamConfig(s)); err != nil {
				return nil, v.brokerError(fmt.Errorf("preparing the stream %s: %w", s.stream(), err))
			}
		}
		v.prepared.Store(true)
		return nil, nil
	})
	return js, err
}

func (v *Invocations) streamConfig(s shelf) jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name: s.stream(), Subjects: []string{s.subject("*", "*", "*")}, Storage: jetstream.FileStorage,
		Replicas: v.nats.replicas(), MaxBytes: v.config.maxBytes(), MaxMsgsPerSubject: 1,
	}
	switch s {
	case callShelf:
		config.Discard, config.MaxMsgs = jetstream.DiscardNew, maxWaitingCalls
	case resultShelf:
		config.MaxAge = v.config.retention()
	case deadShelf:
		config.MaxAge = v.config.deadLetterRetention()
	}
	return config
}

// brokerError also has the streams checked again, as NATS may have come back without them.
func (v *Invocations) brokerError(err error) error {
	if _, ours := errors.AsType[*api.Error](err); ours || err == nil {
		return err
	}
	v.prepared.Store(false)
	return api.Errorf(api.ErrorUnavailable, "NATS JetStream: %v", err)
}
