package apiserver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/access"
	"github.com/bivyfn/bivy/internal/overlap"
	"github.com/bivyfn/bivy/internal/store"
)

// mirrorTimeout bounds a wait during which this server makes no other write.
const mirrorTimeout = 10 * time.Second

// followOverlaps keeps the stored routes and queues in s.shared.
func (s *server) followOverlaps() {
	context.AfterFunc(s.Life, s.Mirror.Subscribe(func(events []store.Event) {
		for _, e := range events {
			s.shared.Replace(e.Old, e.New)
		}
	}))
}

// visibleOverlaps sorts overlaps, and leaves out the names that the caller may not read.
func visibleOverlaps(caller *access.Caller, found []api.Overlap) []api.Overlap {
	for i, x := range found {
		if !caller.May(x.Namespace, access.ReadJob) {
			found[i].Name = ""
		}
	}
	slices.SortFunc(found, func(x, y api.Overlap) int {
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.String(), y.String()))
	})
	return slices.Compact(found)
}

// listOverlaps looks among the objects as the changes would leave them.
func (s *server) listOverlaps(r *request) (any, error) {
	var batch api.Batch
	if err := r.decode(&batch, maxBatchBody); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.prepare(batch.Changes), r.requireSubmit(batch.Changes)); err != nil {
		return nil, err
	}
	if _, err := s.Mirror.CatchUp(r.Context()); err != nil {
		return nil, err
	}
	var written overlap.Index
	changed, found := map[api.Key]bool{}, []api.Overlap{}
	for _, change := range batch.Changes {
		if changed[api.KeyOf(change.Object)] = true; change.Action != api.ActionDelete {
			written.Replace(nil, change.Object)
		}
	}
	for _, change := range batch.Changes {
		if o := change.Object; change.Action != api.ActionDelete {
			stored := slices.DeleteFunc(s.shared.Find(o), func(x api.Overlap) bool {
				return changed[api.Key{Kind: o.Kind(), Namespace: x.Namespace, Name: x.Name}]
			})
			found = append(found, visibleOverlaps(r.caller, append(stored, written.Find(o)...))...)
		}
		if len(found) > api.MaxOverlaps {
			return api.Overlaps{Items: found[:api.MaxOverlaps], More: true}, nil
		}
	}
	return api.Overlaps{Items: found}, nil
}

// overlapGuard refuses to take calls from, or share a topic with, a namespace in which the caller may not write.
// It runs inside the write, or two writers could each miss the other's object.
func (s *server) overlapGuard(r *request, changes []api.Change) store.Guard {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c api.Change) bool {
		return c.Action == api.ActionDelete || !c.Object.CanOverlap()
	})
	if len(changes) == 0 || r.caller.May(api.AllNamespaces, access.SubmitJob) {
		return nil
	}
	return func(ctx context.Context, revision uint64) error {
		limited, cancel := context.WithTimeout(ctx, mirrorTimeout)
		defer cancel()
		if s.Mirror.WaitFor(limited, revision) != nil {
			return cmp.Or(ctx.Err(), api.Errorf(api.ErrorUnavailable, "this server's copy of the objects has fallen behind Consul"))
		}
		for _, change := range changes {
			key := api.KeyOf(change.Object)
			for _, x := range visibleOverlaps(r.caller, s.shared.Gains(s.Mirror.Get(key), change.Object)) {
				if err := r.caller.Require(x.Namespace, access.SubmitJob); err != nil {
					return store.Blame(key, api.Errorf(api.ErrorNotAuthorized, "it %s, and %s", x, api.AsError(err).Message))
				}
			}
		}
		return nil
	}
}
