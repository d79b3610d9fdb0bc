package apiserver

import (
	"context"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
)

// withTriggerStatus replaces each event trigger with a copy that has its status.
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
	led, err := s.Store.HasLeader(ctx, store.TriggersLock)
	for i, o := range objects {
		trigger, ok := o.(api.EventTrigger)
		if !ok {
			continue
		}
		record := records[o.Meta().UID]
		status := record.Status
		if !led || record.ResourceVersion != o.Meta().ResourceVersion {
			status.State = api.TriggerPending
		}
		if !led {
			status.Problem = "no server with the triggers role is leading; check that one has that role and reaches Consul"
		}
		objects[i] = trigger.WithStatus(status, time.Now())
	}
	return err
}
