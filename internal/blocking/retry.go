package blocking

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"
)

// Backoff is a wait that grows with each failure in a row, from First up to Max.
type Backoff struct {
	First, Max time.Duration
	// Factor multiplies the wait after each failure. It defaults to 2.
	Factor float64
}

// Remote suits calls to another server. It grows slowly, so that the end of a short outage is noticed soon.
var Remote = Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second, Factor: 1.5}

// delays has jitter, so that callers that failed together do not return together.
func (b Backoff) delays() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: b.First, MaxInterval: b.Max, Multiplier: cmp.Or(b.Factor, 2), RandomizationFactor: backoff.DefaultRandomizationFactor,
	}
}

// Delay is the wait after that many failures in a row, with no jitter. It is for code that keeps its own time.
func (b Backoff) Delay(failures int) (wait time.Duration) {
	delays := b.delays()
	delays.RandomizationFactor = 0
	for ; failures > 0 && wait < b.Max; failures-- {
		wait = delays.NextBackOff()
	}
	return min(wait, b.Max)
}

// Permanent marks an error that Do returns at once.
func Permanent(err error) error { return backoff.Permanent(err) }

// Do calls try until it succeeds, its error is Permanent or ctx ends, and returns its last error.
// It tries once even if ctx has ended. retrying, if not nil, is told of the first failure that is retried.
func (b Backoff) Do(ctx context.Context, try func() error, retrying func(error)) error {
	for delays := b.delays(); ; retrying = nil {
		err := try()
		if permanent, ok := errors.AsType[*backoff.PermanentError](err); ok {
			return permanent.Err
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		if retrying != nil {
			retrying(err)
		}
		if !Sleep(ctx, delays.NextBackOff()) {
			return err
		}
	}
}

// Supervise calls run again whenever it returns, until ctx ends. The waits start afresh after a run that lasted for steady.
func (b Backoff) Supervise(ctx context.Context, steady time.Duration, run func()) {
	for delays := b.delays(); ctx.Err() == nil; Sleep(ctx, delays.NextBackOff()) {
		began := time.Now()
		run()
		if time.Since(began) >= steady {
			delays.Reset()
		}
	}
}

// Retry calls another server until that succeeds, and reports false if ctx ended first. It logs only the first failure.
func Retry(ctx context.Context, log hclog.Logger, doing string, try func(context.Context) error) bool {
	warn := func(err error) { log.Warn(doing+" failed; retrying", "error", err) }
	return Remote.Do(ctx, func() error { return try(ctx) }, warn) == nil
}
