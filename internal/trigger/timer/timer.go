// Package timer calls a function on a schedule, at most once for each slot.
package timer

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// maxLateness is how long after its slot a run may still start.
	maxLateness = 10 * time.Minute
	// clockCheck bounds a sleep, which would not notice that the clock was set.
	clockCheck = 5 * time.Second
)

// Source runs timers. The zero value is ready.
type Source struct {
	// firing holds the UIDs of the timers that have a call under way.
	firing sync.Map
}

// cursor is the last slot that any server has claimed, and the schedule that it came from.
type cursor struct {
	Slot     time.Time `json:"slot"`
	Cron     string    `json:"cron"`
	TimeZone string    `json:"time_zone"`
}

type schedule func(after time.Time) time.Time

// due returns the newest slot after last that has come, or the zero time. Unless
// fresh, it is too late to run, and stands for all slots up to it.
func (next schedule) due(last, now time.Time) (slot time.Time, fresh bool) {
	oldest := now.Add(-maxLateness)
	if first := next(last); !first.IsZero() && !first.After(oldest) {
		slot, last = oldest, oldest
	}
	for at := next(last); !at.IsZero() && !at.After(now); at = next(at) {
		slot, fresh = at, true
	}
	return slot, fresh
}

// Run claims each slot in Consul before it calls, so that neither a second
// leader nor a clock that is set back can fire one again.
func (s *Source) Run(ctx context.Context, r *trigger.Runner) error {
	t := r.Trigger.(*api.Timer)
	next, err := t.Spec.Schedule()
	if err != nil {
		return err
	}
	var at cursor
	saved, err := r.Cursor(ctx, &at)
	if err != nil {
		return err
	}
	last := at.Slot
	// A schedule has missed nothing from before it was written.
	if (at.Cron != t.Spec.Cron || at.TimeZone != t.Spec.TimeZone) && t.Metadata.UpdatedAt.After(last) {
		last = t.Metadata.UpdatedAt
	}
	r.SetActive()
	for warned := false; ctx.Err() == nil; {
		now, first := time.Now(), next(last)
		slot, fresh := schedule(next).due(last, now)
		if slot.IsZero() {
			if !warned && last.Sub(now) > time.Minute {
				warned = true
				r.Report(fmt.Errorf("the clock is behind: nothing runs until it passes %s", last.Format(time.RFC3339)))
			}
			wait := clockCheck
			if !first.IsZero() {
				wait = min(wait, first.Sub(now))
			}
			blocking.Sleep(ctx, wait)
			continue
		}
		// A claim that was cut short might still be saved, and its run lost.
		if err := saved.Save(r.Detached(), cursor{slot, t.Spec.Cron, t.Spec.TimeZone}); err != nil {
			return err
		}
		if last, warned = slot, false; !fresh || !slot.Equal(first) {
			r.Report(fmt.Errorf("missed the runs from %s until %s", first.Format(time.RFC3339), slot.In(first.Location()).Format(time.RFC3339)))
		}
		if fresh {
			s.fire(ctx, r, slot, next(slot))
		}
	}
	return nil
}

// fire starts a slot's call, which a change to the timer does not cut short.
func (s *Source) fire(ctx context.Context, r *trigger.Runner, slot, following time.Time) {
	if _, busy := s.firing.LoadOrStore(r.UID(), nil); busy {
		r.Report(fmt.Errorf("skipped the run of %s: the one before had not ended", slot.Format(time.RFC3339)))
		return
	}
	giveUp := slot.Add(maxLateness)
	if !following.IsZero() && following.Before(giveUp) {
		giveUp = following
	}
	r.Go(func() {
		defer s.firing.Delete(r.UID())
		// The slot is claimed, so its first call is made even if ctx has ended.
		r.Deliverer.Run(r.Detached(), r.Detached(), &deliver.Job{
			Namespace: r.Trigger.Meta().Namespace, Target: r.Trigger.Target(), Policy: deliver.Policy{Once: true, Deadline: giveUp},
			Begin: func(int) (deliver.Request, error) {
				return deliver.Request{Header: http.Header{
					"X-Fission-Timer-Name": {r.Trigger.Meta().Name},
					"X-Fission-Timer-Slot": {slot.Format(time.RFC3339)},
				}}, nil
			},
			Observe:  r.Observe,
			Postpone: func(*deliver.Reply) bool { return ctx.Err() != nil },
		})
	})
}
