package trigger

import (
	"context"
	"fmt"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

const (
	// recordInterval is the least time between two writes of one trigger's status.
	recordInterval = time.Second
	maxErrorLength = 1000
)

// Status may be ahead of what is recorded in Consul.
func (r *Runner) Status() api.TriggerStatus {
	r.statusMu.Lock()
	defer r.statusMu.Unlock()
	return r.status
}

// SetActive says that no later event can be missed.
func (r *Runner) SetActive() { r.edit(func(s *api.TriggerStatus) { s.State = api.TriggerActive }) }

// SetFailing says that the source of events is lost, until the next SetActive.
func (r *Runner) SetFailing(err error) {
	r.edit(func(s *api.TriggerStatus) {
		cause := failure(err)
		if s.State != api.TriggerFailing || s.LastError == nil || s.LastError.Message != cause.Message {
			r.log.Warn("trigger is failing", "error", err)
		}
		s.State, s.LastError = api.TriggerFailing, cause
	})
}

// Report logs and shows a problem that does not stop the trigger, such as a gap or a missed run.
func (r *Runner) Report(err error) {
	r.log.Warn("trigger has a problem", "error", err)
	r.SetLastError(err)
}

// SetLastError shows a problem that comes too often to be logged.
func (r *Runner) SetLastError(err error) {
	r.edit(func(s *api.TriggerStatus) { s.LastError = failure(err) })
}

// Observe notes a call's outcome. A Delivery does so by itself.
func (r *Runner) Observe(reply *deliver.Reply) {
	r.metrics.delivered(r.Trigger.Kind(), reply.Err)
	r.edit(func(s *api.TriggerStatus) {
		s.LastDelivery = &api.Delivery{Time: time.Now().UTC(), Status: reply.Status}
		if reply.Err != nil {
			s.LastError = failure(reply.Err)
		}
	})
}

func (r *Runner) setDeadLetters(n int) {
	r.statusMu.Lock()
	defer r.statusMu.Unlock()
	if r.status.DeadLetters != n {
		r.status.DeadLetters = n
		blocking.Wake(r.unsaved)
	}
}

func failure(err error) *api.Failure {
	return &api.Failure{Time: time.Now().UTC(), Message: fmt.Sprintf("%.*s", maxErrorLength, api.AsError(err).Message)}
}

func (r *Runner) edit(change func(*api.TriggerStatus)) {
	r.statusMu.Lock()
	before := r.status.State
	change(&r.status)
	r.metrics.moved(r.Trigger.Kind(), before, r.status.State)
	r.statusMu.Unlock()
	blocking.Wake(r.unsaved)
}

// record writes each change of the status to Consul, until ctx ends.
func (r *Runner) record(ctx context.Context) {
	for {
		select {
		case <-r.unsaved:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		record := store.TriggerRecord{ResourceVersion: r.Trigger.Meta().ResourceVersion, Status: r.Status()}
		// A write that was cut short could land after the next runner's, or after the clearing up.
		if err := r.Store.PutTriggerRecord(r.Detached(), r.UID(), record); err != nil {
			blocking.Wake(r.unsaved)
		}
		blocking.Sleep(ctx, recordInterval)
	}
}
