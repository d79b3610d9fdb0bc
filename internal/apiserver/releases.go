package apiserver

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
)

func (s *server) rollbackFunction(r *request) (any, error) {
	var asked api.Rollback
	if r.ContentLength != 0 {
		if err := r.decode(&asked, maxObjectBody); err != nil {
			return nil, err
		}
	}
	o, _, err := s.current(r.Context(), r.key(api.KindFunction))
	if err != nil {
		return nil, err
	}
	before := o.(*api.Function)
	spec, number, err := release.Rollback(before, s.Mirror.Package(r.namespace, before.Spec.Package), asked.To)
	if err != nil {
		return nil, err
	}
	stored, err := s.apply(r, []api.Change{specChange(before, spec)}, false)
	if err != nil {
		return nil, err
	}
	written := stored[0].(*api.Function)
	reply, err := s.awaitFunction(r)
	if api.HasCode(err, api.ErrorLoadFailed) {
		// A conflict means that a later change has replaced the rollback already.
		_, undoErr := s.Store.Apply(context.WithoutCancel(r.Context()), specChange(written, before.Spec))
		if undoErr != nil && !api.HasCode(undoErr, api.ErrorConflict) {
			s.Logger.Warn("cannot undo a failed rollback", "function", api.KeyOf(before), "error", undoErr)
		}
	}
	if after, ok := reply.(*api.Function); ok && err == nil && after.Status.Live != number {
		return nil, api.Errorf(api.ErrorConflict, "%s was changed during the rollback, and version %d is live", api.KeyOf(after), after.Status.Live)
	}
	return reply, err
}

func specChange(f *api.Function, spec api.FunctionSpec) api.Change {
	return api.Change{Action: api.ActionUpdate, Object: &api.Function{Metadata: f.Metadata, Spec: spec}}
}

// checkRollbackNeeds refuses to delete, on its own, an environment that a plain rollback would need.
func (s *server) checkRollbackNeeds(ctx context.Context, key api.Key) error {
	if key.Kind != api.KindEnvironment {
		return nil
	}
	if _, err := s.Mirror.CatchUp(ctx); err != nil {
		return err
	}
	for _, user := range s.Mirror.Users(key) {
		if f, ok := s.Mirror.Get(user).(*api.Function); ok && release.RollbackNeeds(f, key.Name) {
			return api.Errorf(api.ErrorInUse, "%s is used by %s, for a rollback to version %d", key, user, f.Status.Previous)
		}
	}
	return nil
}
