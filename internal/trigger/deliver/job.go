package deliver

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

// offerInterval is how often a job that waits in memory is offered to DeadLetter or Postpone again.
const offerInterval = 2 * time.Second

// Job is one event on its way to a function. Of its hooks, only Begin is required.
type Job struct {
	Namespace string
	Target    api.FunctionReference
	Policy    Policy
	// Progress is where Run starts from, and it keeps it up to date.
	Progress Progress
	// Function is the share of Target that had the latest attempt.
	Function api.FunctionShare
	// Keep is how many bytes of the answer's body are wanted.
	Keep int
	// Series, if set, names jobs whose calls are made one at a time.
	Series string

	// Begin comes just before each call, counted from 1. An error stops the job.
	Begin func(attempt int) (Request, error)
	// Observe sees the reply to each call.
	Observe func(*Reply)
	// Answer passes a successful reply on. Any error but context.Canceled is
	// final, since another call would only repeat the function's effects.
	Answer func(*Reply) error
	// DeadLetter stores the dead letter. Unless it succeeds, the event is not given up on.
	DeadLetter func(*Reply) error
	// Postpone may take over a job that must wait, and reports whether it has.
	Postpone func(*Reply) bool
}

// End is how Run left a job.
type End int

// The ends.
const (
	// Stopped leaves the event with its source, which must bring it again.
	Stopped End = iota
	Done
	Dead
	Postponed
)

// Run sees a job through, and returns the last reply, if any. Once ctx
// ends it starts no new call, and once calls ends it drops the one that runs.
func (d *Deliverer) Run(ctx, calls context.Context, job *Job) (End, *Reply) {
	for {
		reply, shared := d.attempt(ctx, calls, job)
		if reply == nil || calls.Err() != nil {
			return Stopped, nil
		}
		if job.Observe != nil {
			job.Observe(reply)
		}
		if reply.Outcome == Succeeded && job.Answer != nil {
			if reply.Err = job.Answer(reply); reply.Err != nil {
				reply.Outcome = Rejected
			}
		}
		// The stop may be what made it fail.
		if reply.Err != nil && (errors.Is(reply.Err, context.Canceled) || ctx.Err() != nil && reply.Outcome != Rejected) {
			return Stopped, reply
		}
		latest := attempt{outcome: reply.Outcome, shared: shared, ended: time.Now().UTC(), took: reply.took, jitter: rand.Float64()}
		var next verdict
		switch job.Progress, next = job.Policy.judge(job.Progress, latest); next {
		case finish:
			return Done, reply
		case giveUp:
			job.Progress = keepTrying(job.Progress, latest)
		}
		if end, ended := job.wait(ctx, reply, next == giveUp); ended {
			return end, reply
		}
	}
}

// wait returns at the time of the next attempt, unless the job has ended by then.
func (job *Job) wait(ctx context.Context, reply *Reply, givingUp bool) (end End, ended bool) {
	for first := !job.Progress.Next.IsZero(); first || time.Now().Before(job.Progress.Next); first = false {
		switch {
		case givingUp && (job.DeadLetter == nil || job.DeadLetter(reply) == nil):
			return Dead, true
		case job.Postpone != nil && job.Postpone(reply):
			return Postponed, true
		case !blocking.Sleep(ctx, min(time.Until(job.Progress.Next), offerInterval)):
			return Stopped, true
		}
	}
	return Stopped, ctx.Err() != nil
}
