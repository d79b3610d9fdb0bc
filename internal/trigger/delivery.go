package trigger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

// StopGrace is how long a running call may go on when its trigger is changed, or its server stops.
const StopGrace = 5 * time.Second

// WithGrace returns a context that ends StopGrace after ctx does, or from now if ctx has ended.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, func() { time.AfterFunc(StopGrace, abort) })
	return work, func() { detach(); abort() }
}

// Retries gives a max_retries setting, or its default.
func Retries(setting *int) int { return *cmp.Or(setting, new(api.DefaultMaxRetries)) }

// Origin is what a stored event keeps of its trigger, which may be changed or gone by the next attempt.
// A kind that needs more embeds it in a struct of its own, and finds that as JSON in Call.Origin.
type Origin struct {
	// UID is empty for an async call.
	UID        string `json:"uid"`
	MaxRetries int    `json:"max_retries"`
}

func (o Origin) common() Origin { return o }

// anyOrigin is an Origin, or a struct that embeds one.
type anyOrigin interface{ common() Origin }

// Delivery is an event or an async call that ends as done or as a dead letter.
// It works the same whether that comes from its source or from the store.
type Delivery struct {
	deliver.Job
	Call *deliver.Call
	// AttemptHeader, if set, names a header for the number of each attempt.
	AttemptHeader string
	// KeepFailure stores an event that is given up on. Unless it is replaced, it adds a dead letter.
	KeepFailure func(context.Context, *deliver.Reply) error

	manager *Manager
	origin  anyOrigin
	// reportedAt is one more than the attempts at the last failure to store a dead letter.
	reportedAt int
}

// NewDelivery returns one whose dead letter still gets StopGrace after ctx has ended.
func (m *Manager) NewDelivery(ctx context.Context, call *deliver.Call, target api.FunctionReference, from anyOrigin) *Delivery {
	d := &Delivery{Call: call, manager: m, origin: from}
	d.KeepFailure = func(ctx context.Context, reply *deliver.Reply) error {
		return m.Calls.AddDeadLetter(ctx, call, reply, false)
	}
	d.Job = deliver.Job{
		Namespace: call.Namespace, Target: target, Policy: deliver.Policy{Retries: from.common().MaxRetries}, Progress: call.Progress(), Keep: deliver.MaxResult,
		Begin: d.request, Observe: d.observe,
		DeadLetter: func(reply *deliver.Reply) error { return d.giveUp(ctx, reply) },
	}
	return d
}

// Resume makes the delivery of a stored event, which follows its trigger to another function.
func (m *Manager) Resume(ctx context.Context, event *deliver.Call) (*Delivery, error) {
	source := m.Sources[event.Trigger.Kind]
	if source == nil { // a later release stored it, and only that knows what it needs
		return nil, errNoSource(event.Trigger.Kind)
	}
	var from Origin
	if err := json.Unmarshal(event.Origin, &from); err != nil {
		return nil, err
	}
	target := api.FunctionReference{Name: event.Function, Version: event.Version}
	current, _ := m.Mirror.Get(*event.Trigger).(api.EventTrigger)
	if current == nil || current.Meta().UID != from.UID {
		current = nil
	} else if !slices.ContainsFunc(current.Target().Shares(), func(s api.FunctionShare) bool {
		return s.Name == event.Function && s.Version == event.Version && s.Weight > 0
	}) {
		target = current.Target()
	}
	d := m.NewDelivery(ctx, event, target, from)
	if resumer, ok := source.(Resumer); ok {
		return d, resumer.Resume(ctx, d, current)
	}
	return d, nil
}

// Run sees the delivery through. Once ctx ends it starts no new call, and once calls ends it drops the one that runs.
func (d *Delivery) Run(ctx, calls context.Context) (deliver.End, *deliver.Reply) {
	return d.manager.Deliverer.Run(ctx, calls, &d.Job)
}

// Calls returns the store of waiting calls and dead letters.
func (d *Delivery) Calls() *deliver.Store { return d.manager.Calls }

// Update makes the call ready to be stored, after an attempt that ended with cause.
func (d *Delivery) Update(cause error) *deliver.Call {
	call := d.Call
	call.Advance(d.Progress, cause)
	// The function's name is part of where a call is stored, so it is set only once.
	if call.Function == "" || call.Function == d.Function.Name {
		call.Function, call.Version = d.Function.Name, d.Function.Version
	}
	if call.Trigger != nil && call.Origin == nil {
		call.Origin, _ = json.Marshal(d.origin) // plain data
	}
	return call
}

// Abandon makes a dead letter of an event without a call, if that leaves room for the failures of others.
func (d *Delivery) Abandon(ctx context.Context, cause error) error {
	err := d.Calls().AddDeadLetter(ctx, d.Update(cause), nil, true)
	if err == nil {
		d.manager.metrics.gaveUp(d.Call)
	}
	return err
}

// Report shows a problem in the trigger's status, or only logs it if the trigger does not run here.
func (d *Delivery) Report(err error) {
	if r := d.runner(); r != nil {
		r.Report(err)
	} else {
		d.manager.Logger.Warn("a stored call has a problem", "namespace", d.Call.Namespace, "id", d.Call.ID, "error", err)
	}
}

func (d *Delivery) runner() *Runner { return d.manager.Runner(d.origin.common().UID) }

func (d *Delivery) request(attempt int) (deliver.Request, error) {
	request := *d.Call.Request
	if request.Header = request.Header.Clone(); request.Header == nil {
		request.Header = http.Header{}
	}
	if d.AttemptHeader != "" {
		request.Header.Set(d.AttemptHeader, strconv.Itoa(attempt))
	}
	return request, nil
}

func (d *Delivery) observe(reply *deliver.Reply) {
	if r := d.runner(); r != nil {
		r.Observe(reply)
	}
}

// giveUp fails if there is no place to keep the event, which is then tried again.
func (d *Delivery) giveUp(ctx context.Context, reply *deliver.Reply) error {
	ctx, done := WithGrace(ctx)
	defer done()
	call := d.Update(reply.Err)
	name := cmp.Or(call.Event, "the call")
	err := d.KeepFailure(ctx, reply)
	switch {
	case err == nil:
		d.manager.metrics.gaveUp(call)
		d.Report(fmt.Errorf("gave up on %s at attempt %d: %w", name, call.Attempts, reply.Err))
	case ctx.Err() == nil && d.reportedAt != call.Attempts+1:
		d.reportedAt = call.Attempts + 1
		d.Report(fmt.Errorf("%s is kept, as its dead letter cannot be stored: %s; %v", name, api.AsError(err).Message, reply.Err))
	}
	return err
}
