package async

import (
	"context"
	"errors"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// refusalPause is spent in the call's place in its function's queue, so that a whole backlog does not spin.
	refusalPause = 2 * time.Second
	// lookAgain is the wait for something that is about to show.
	lookAgain      = time.Second
	catchUpTimeout = 15 * time.Second
)

// step takes a stored call one step on.
func (d *Dispatcher) step(ctx context.Context, ref deliver.Ref) (next revisit) {
	var call *deliver.Call
	var held bool
	err := d.retryStore(ctx, func(ctx context.Context) (err error) {
		if call, err = d.calls.Load(ctx, ref); err == nil && call != nil && call.After != "" {
			held, err = d.calls.Waiting(ctx, call.Namespace, call.After)
		}
		return err
	})
	switch {
	case errors.Is(err, deliver.ErrBehind):
		return revisit{at: time.Now().Add(lookAgain)}
	case err != nil || call == nil || ctx.Err() != nil:
	case call.Ended(): // the last leader stopped just short of removing it
		err = d.remove(ctx, call)
	case held:
		return revisit{at: time.Now().Add(lookAgain), after: call.After}
	case call.NextAttempt.After(time.Now()):
		return revisit{at: call.NextAttempt}
	default:
		next.at, err = d.attempt(ctx, call)
	}
	if err != nil && ctx.Err() == nil {
		d.manager.Logger.Error("cannot go on with a stored call yet", "id", ref.ID, "error", err)
		return revisit{at: time.Now().Add(deliver.LongestPause)}
	}
	return next
}

// attempt returns the time for the next one, or zero.
func (d *Dispatcher) attempt(ctx context.Context, call *deliver.Call) (again time.Time, err error) {
	stored, err := d.resume(ctx, call)
	if err != nil || ctx.Err() != nil { // resuming may wait for Consul or a broker
		return again, err
	}
	stored.Policy.Deadline = call.Queued.Add(d.calls.config.retention())
	begin, deadLetter, began := stored.Begin, stored.DeadLetter, false
	stored.Begin = func(attempt int) (deliver.Request, error) {
		if began {
			d.count(call, api.InvocationQueued)
		}
		running := call.Record
		began, running.State, running.Attempts, running.Strikes, running.NextAttempt = true, api.InvocationRunning, attempt, stored.Progress.Strikes, time.Time{}
		if err = d.retryStore(ctx, func(ctx context.Context) error { return d.calls.SaveProgress(ctx, running) }); err != nil {
			return deliver.Request{}, err
		}
		return begin(attempt)
	}
	stored.DeadLetter = func(reply *deliver.Reply) error {
		return d.retryStore(ctx, func(context.Context) error { return deadLetter(reply) })
	}
	stored.Postpone = func(*deliver.Reply) bool { return true }

	switch end, reply := stored.Run(ctx, context.WithoutCancel(ctx)); end {
	case deliver.Done:
		d.count(call, api.InvocationSucceeded)
		if err = d.retryStore(ctx, func(ctx context.Context) error { return d.calls.Succeed(ctx, stored.Update(nil), reply) }); err == nil {
			err = d.remove(ctx, call)
		}
	case deliver.Dead:
		d.count(call, api.InvocationDead)
		err = d.remove(ctx, call)
	case deliver.Postponed:
		d.count(call, api.InvocationQueued)
		if again = stored.Update(reply.Err).NextAttempt; reply.Outcome != deliver.Unreached {
			return again, d.retryStore(ctx, func(ctx context.Context) error { return d.calls.Save(ctx, call) })
		}
		err = d.retryStore(ctx, func(ctx context.Context) error { return d.calls.SaveProgress(ctx, call.Record) })
		blocking.Sleep(ctx, refusalPause)
	}
	return again, err
}

// resume makes a stored call's delivery.
func (d *Dispatcher) resume(ctx context.Context, call *deliver.Call) (*trigger.Delivery, error) {
	if call.Trigger != nil {
		return d.manager.Resume(ctx, call)
	}
	mirror := d.manager.Mirror
	if f := mirror.Function(call.Namespace, call.Function); f == nil || f.Status.Version(call.Version) == nil {
		// The server that accepted the call may know more than this one. If Consul is down, the attempt says so.
		catching, cancel := context.WithTimeout(ctx, catchUpTimeout)
		_, _ = mirror.CatchUp(catching)
		cancel()
	}
	target := api.FunctionReference{Name: call.Function, Version: call.Version}
	stored := d.manager.NewDelivery(ctx, call, target, trigger.Origin{MaxRetries: d.calls.config.maxRetries()})
	stored.AttemptHeader = "X-Fission-Invocation-Attempt"
	begin := stored.Begin
	stored.Begin = func(attempt int) (deliver.Request, error) {
		request, err := begin(attempt)
		request.Header.Set(api.InvocationHeader, call.ID)
		request.Header.Set("X-Fission-Invocation-Depth", "0")
		return request, err
	}
	return stored, nil
}

// count notes the state that an attempt led to. An event's attempts count for its trigger instead.
func (d *Dispatcher) count(call *deliver.Call, state api.InvocationState) {
	if call.Trigger == nil {
		d.calls.metrics.attempts.WithLabelValues(string(state)).Inc()
	}
}

func (d *Dispatcher) remove(ctx context.Context, call *deliver.Call) error {
	return d.retryStore(ctx, func(ctx context.Context) error { return d.calls.Remove(ctx, call) })
}

// retryStore waits for a store that is down, so that finished work is not done again. After ctx has ended it tries once.
func (d *Dispatcher) retryStore(ctx context.Context, work func(context.Context) error) error {
	return blocking.Remote.Do(ctx, func() error {
		err := work(context.WithoutCancel(ctx))
		if !api.HasCode(err, api.ErrorUnavailable) {
			return blocking.Permanent(err)
		}
		return err
	}, func(err error) { d.manager.Logger.Warn("a stored call waits for NATS", "error", err) })
}
