package apiserver

import (
	"context"
	"time"

	"github.com/bivyfn/bivy/api"
)

const nextRunsShown = 5

// withTriggerStatus replaces each timer, queue and watch with a copy that has its status.
func (s *server) withTriggerStatus(ctx context.Context, objects []api.Object) error {
	var uids []string
	for _, o := range objects {
		if _, ok := o.(api.EventTrigger); ok {
			uids = append(uids, o.Meta().UID)
		}
	}
	if len(uids) == 0 {
		return nil
	}
	records, err := s.Store.TriggerRecords(ctx, uids...)
	if err != nil {
		return err
	}
	led, err := s.Store.HasLeader(ctx, "triggers")
	for i, o := range objects {
		record := records[o.Meta().UID]
		status := record.Status
		if !led || record.ResourceVersion != o.Meta().ResourceVersion {
			status.State = api.TriggerPending
		}
		if !led {
			status.Problem = "no server with the triggers role is leading; check that one has that role and reaches Consul"
		}
		switch t := o.(type) {
		case *api.Timer:
			status.NextRuns = nextRuns(t.Spec)
			objects[i] = &api.Timer{Metadata: t.Metadata, Spec: t.Spec, Status: status}
		case *api.Queue:
			objects[i] = &api.Queue{Metadata: t.Metadata, Spec: t.Spec, Status: status}
		case *api.Watch:
			objects[i] = &api.Watch{Metadata: t.Metadata, Spec: t.Spec, Status: status}
		}
	}
	return err
}

func nextRuns(spec api.TimerSpec) (runs []time.Time) {
	next, err := spec.Schedule()
	if err != nil {
		return nil // the timer's last error says why
	}
	for at := next(time.Now()); !at.IsZero() && len(runs) < nextRunsShown; at = next(at) {
		runs = append(runs, at)
	}
	return runs
}
