package apiserver

import (
	"context"

	"github.com/bivyfn/bivy/api"
)

// withTriggerStatus replaces each timer, queue and watch with a copy that has its status.
func (s *server) withTriggerStatus(ctx context.Context, objects []api.Object) error {
	var uids []string
	for _, o := range objects {
		if _, ok := o.(api.EventTrigger); ok {
			uids = append(uids, o.Meta().UID)
		}
	}
	records, err := s.Store.TriggerRecords(ctx, uids...)
	for i, o := range objects {
		record := records[o.Meta().UID]
		if record.ResourceVersion != o.Meta().ResourceVersion {
			record.Status.State = api.TriggerPending
		}
		switch t := o.(type) {
		case *api.Timer:
			objects[i] = &api.Timer{Metadata: t.Metadata, Spec: t.Spec, Status: record.Status}
		case *api.Queue:
			objects[i] = &api.Queue{Metadata: t.Metadata, Spec: t.Spec, Status: record.Status}
		case *api.Watch:
			objects[i] = &api.Watch{Metadata: t.Metadata, Spec: t.Spec, Status: record.Status}
		}
	}
	return err
}
