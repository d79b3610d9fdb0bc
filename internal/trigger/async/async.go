// Package async accepts async calls, and makes the stored calls: those, and the events of triggers that wait for a retry.
package async

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// Config is the server's async block.
type Config struct {
	Retention           string `hcl:"retention,optional"`
	DeadLetterRetention string `hcl:"dead_letter_retention,optional"`
	MaxRetries          *int   `hcl:"max_retries,optional"`
	// Storage is the MiB for each of waiting calls, results and dead letters.
	Storage int `hcl:"storage,optional"`
}

// Validate reports all mistakes together.
func (c *Config) Validate() error {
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

func (c *Config) retention() time.Duration {
	d, _ := time.ParseDuration(c.Retention) // zero if unset
	return cmp.Or(d, 24*time.Hour)
}

func (c *Config) deadLetterRetention() time.Duration {
	d, _ := time.ParseDuration(c.DeadLetterRetention) // zero if unset
	return cmp.Or(d, 7*24*time.Hour)
}

func (c *Config) maxRetries() int { return trigger.Retries(c.MaxRetries) }

// Invocations accepts async calls, and keeps them and the events that have failed.
type Invocations struct {
	*deliver.Store
	config  *Config
	mirror  *store.Mirror
	metrics metrics
}

// NewInvocations does no I/O.
func NewInvocations(nats *natsconn.Config, config *Config, mirror *store.Mirror) *Invocations {
	return &Invocations{config: config, mirror: mirror, metrics: newMetrics(), Store: deliver.NewStore(nats, deliver.StoreConfig{
		Retention: config.retention(), DeadLetterRetention: config.deadLetterRetention(), MaxBytes: int64(config.Storage) << 20,
	})}
}

type metrics struct {
	accepted prometheus.Counter
	attempts *prometheus.CounterVec
	pending  prometheus.Gauge
}

func newMetrics() metrics {
	return metrics{
		accepted: prometheus.NewCounter(prometheus.CounterOpts{Name: "bivy_async_accepted_total", Help: "Async calls that were stored."}),
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bivy_async_attempts_total", Help: "Attempts at async calls, by the state that they led to."}, []string{"state"}),
		pending: prometheus.NewGauge(prometheus.GaugeOpts{Name: "bivy_async_pending", Help: "Async calls and stored events that this server has yet to finish."}),
	}
}

// Collectors returns the Prometheus metrics of async calls.
func (v *Invocations) Collectors() []prometheus.Collector {
	return []prometheus.Collector{v.metrics.accepted, v.metrics.attempts, v.metrics.pending}
}
