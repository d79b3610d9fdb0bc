package apiserver

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/api"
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
	version, err := rollbackTarget(before, asked.To)
	if err != nil {
		return nil, err
	}
	spec := rolledBackSpec(before, version, s.Mirror.Package(r.namespace, before.Spec.Package))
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
	if after, ok := reply.(*api.Function); ok && err == nil && after.Status.Live != version.Number {
		return nil, api.Errorf(api.ErrorConflict, "%s was changed during the rollback, and version %d is live", api.KeyOf(after), after.Status.Live)
	}
	return reply, err
}

func specChange(f *api.Function, spec api.FunctionSpec) api.Change {
	return api.Change{Action: api.ActionUpdate, Object: &api.Function{Metadata: f.Metadata, Spec: spec}}
}

func rollbackTarget(f *api.Function, to int) (*api.FunctionVersion, error) {
	number := cmp.Or(to, f.Status.Previous)
	if number == 0 {
		return nil, api.Errorf(api.ErrorInvalidArgument, "%s has no version that was live before", api.KeyOf(f))
	}
	if version := f.Status.Version(number); version != nil {
		return version, nil
	}
	kept := make([]string, len(f.Status.Versions))
	for i, version := range f.Status.Versions {
		kept[i] = strconv.Itoa(version.Number)
	}
	return nil, api.Errorf(api.ErrorNotFound, "%s has no version %d; it has %s", api.KeyOf(f), number, cmp.Or(strings.Join(kept, ", "), "none yet"))
}

// rolledBackSpec takes a version's settings and names it for its code. The
// package stays as it is, since other functions may share it.
func rolledBackSpec(f *api.Function, version *api.FunctionVersion, p *api.Package) api.FunctionSpec {
	spec := version.Spec
	// The newest version needs no mark while the package still holds its code.
	upToDate := version == f.Status.Newest() && spec.Package == f.Spec.Package && p != nil &&
		p.Status.Ready() && p.Status.Artifact == version.Artifact && p.Spec.Environment == version.Environment
	if !upToDate {
		spec.Package, spec.RolledBackTo = f.Spec.Package, version.Number
	}
	return spec
}

// checkWayBack refuses to delete, on its own, an environment that a plain rollback would need.
func (s *server) checkWayBack(ctx context.Context, key api.Key) error {
	if key.Kind != api.KindEnvironment {
		return nil
	}
	if _, err := s.Mirror.CatchUp(ctx); err != nil {
		return err
	}
	for _, user := range s.Mirror.Users(key) {
		f, ok := s.Mirror.Get(user).(*api.Function)
		if !ok || f.Status.Previous == 0 || f.Status.Version(0).Environment == key.Name {
			continue
		}
		if previous := f.Status.Version(f.Status.Previous); previous != nil && previous.Environment == key.Name {
			return api.Errorf(api.ErrorInUse, "%s is used by %s, for a rollback to version %d", key, user, previous.Number)
		}
	}
	return nil
}
