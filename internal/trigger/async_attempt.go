package trigger

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

// refusalRest is spent in the call's place in its lane, so that a whole backlog does not spin.
const refusalRest = 2 * time.Second

// attend takes a call one step on. It returns when to come back, or zero if there is no need.
func (d *dispatcher) attend(ctx context.Context, waiting waitingCall, tried *tally) (again time.Time) {
	var call *storedCall
	err := d.persist(ctx, func(ctx context.Context, all *shelves) (err error) {
		if call, err = all.get(ctx, callShelf, waiting.namespace, waiting.function, waiting.id); call != nil {
			call.record, err = all.progress(ctx, call.record)
		}
		return err
	})
	if err == nil && call != nil && call.sequence == waiting.sequence && ctx.Err() == nil {
		r := &call.record
		r.Attempts, r.Failures = max(r.Attempts, tried.attempts), max(r.Failures, tried.failures)
		again, err = d.step(ctx, call)
		tried.attempts, tried.failures = r.Attempts, r.Failures
	}
	if err != nil {
		d.log.Error("cannot go on with an async call yet", "id", waiting.id, "error", err)
		return time.Now().Add(asyncPauses.longest)
	}
	return again
}

func (d *dispatcher) step(ctx context.Context, call *storedCall) (again time.Time, err error) {
	r := &call.record
	if r.NextAttempt.After(time.Now()) {
		return r.NextAttempt, nil
	}
	if r.finished() { // the last leader stopped just short of removing it
		return again, d.persist(ctx, func(ctx context.Context, all *shelves) error { return all.retire(ctx, call) })
	}
	r.State, r.Attempts, r.NextAttempt = api.InvocationRunning, r.Attempts+1, time.Time{}
	note := func(ctx context.Context, all *shelves) error {
		return resultShelf.put(ctx, all.js, storedCall{record: *r})
	}
	if err := d.persist(ctx, note); err != nil {
		return again, err
	}
	answer := d.attempt(context.WithoutCancel(ctx), call)
	r.judge(&answer, d.config, time.Now().UTC())
	d.metrics.attempts.WithLabelValues(string(r.State)).Inc()
	if r.finished() {
		call.Result = resultOf(&answer)
		if err := d.persist(ctx, func(ctx context.Context, all *shelves) error { return all.conclude(ctx, call) }); err != nil {
			return again, err
		}
		return again, d.persist(ctx, func(ctx context.Context, all *shelves) error { return all.retire(ctx, call) })
	}
	if err = d.persist(ctx, note); answer.unreached() {
		blocking.Sleep(ctx, refusalRest)
	}
	return r.NextAttempt, err
}

func (d *dispatcher) attempt(ctx context.Context, call *storedCall) reply {
	r, request := &call.record, call.Request
	if f := d.mirror.Function(r.Namespace, r.Function); f == nil || f.Status.Version(r.Version) == nil {
		// The server that accepted the call may know more than this one. If Consul is down, the attempt says so.
		catching, cancel := context.WithTimeout(ctx, asyncTimeout)
		_, _ = d.mirror.CatchUp(catching)
		cancel()
	}
	header := http.Header{}
	for _, pair := range request.Header {
		header[string(pair[0])] = append(header[string(pair[0])], string(pair[1]))
	}
	header.Set(api.InvocationHeader, r.ID)
	header.Set("X-Fission-Invocation-Attempt", strconv.Itoa(r.Attempts))
	header.Set("X-Fission-Invocation-Depth", "0")
	return publisher{restoring{d.caller, request}, d.mirror}.publish(ctx, r.Namespace, api.FunctionReference{Name: r.Function, Version: r.Version},
		message{method: request.Method, header: header, body: request.Body, keep: maxResultBody})
}

// judge moves a running call to its next state.
func (r *callRecord) judge(answer *reply, config *AsyncConfig, now time.Time) {
	err := answer.err()
	if err == nil {
		r.State, r.Finished, r.Error = api.InvocationSucceeded, now, ""
		return
	}
	r.Error = fmt.Sprintf("%.*s", maxErrorLength, err)
	var hopeless bool
	var delay time.Duration
	if answer.unreached() {
		r.Attempts--
		hopeless = now.Sub(r.Queued) > config.retention()
	} else {
		r.Failures++
		delay, hopeless = asyncPauses.after(r.Failures), answer.rejected() || r.Failures > config.maxRetries()
	}
	if hopeless {
		r.State, r.Finished = api.InvocationDead, now
	} else {
		r.State, r.NextAttempt = api.InvocationQueued, now.Add(delay)
	}
}

func resultOf(answer *reply) *api.InvocationResult {
	result := &api.InvocationResult{Status: answer.status, Header: answer.header, Body: append([]byte{}, answer.body...), Truncated: answer.truncated}
	size := 0
	for name, values := range answer.header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	if size > maxResultHeader {
		result.Header, result.Truncated = nil, true
	}
	return result
}

// conclude stores how a call ended. The final record comes last, as it says that nothing is left to store.
func (all *shelves) conclude(ctx context.Context, call *storedCall) error {
	if call.record.State == api.InvocationSucceeded {
		return resultShelf.put(ctx, all.js, storedCall{record: call.record, Result: call.Result})
	}
	if err := deadShelf.put(ctx, all.js, *call); err != nil {
		return err
	}
	return resultShelf.put(ctx, all.js, storedCall{record: call.record})
}

// retire removes a concluded call, and any dead letter that its success has made stale.
func (all *shelves) retire(ctx context.Context, call *storedCall) error {
	if r := call.record; r.State == api.InvocationSucceeded && !r.Queued.Equal(r.Accepted) {
		letter, err := all.get(ctx, deadShelf, r.Namespace, r.Function, r.ID)
		if letter != nil {
			err = all.remove(ctx, deadShelf, letter)
		}
		if err != nil {
			return err
		}
	}
	return all.remove(ctx, callShelf, call)
}

// persist outwaits a broker that is down, so that finished work is not done again. After ctx has ended it tries once.
func (d *dispatcher) persist(ctx context.Context, work func(context.Context, *shelves) error) error {
	for retry, warned := blocking.NewBackoff(), false; ; warned = true {
		lasting := context.WithoutCancel(ctx)
		all, err := d.shelves(lasting)
		if err == nil {
			err = d.brokerError(work(lasting, all))
		}
		if !api.HasCode(err, api.ErrorUnavailable) || !blocking.Sleep(ctx, retry.NextBackOff()) {
			return err
		}
		if !warned {
			d.log.Warn("an async call waits for NATS", "error", err)
		}
	}
}
