package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/bivyfn/bivy/api"
)

// Rebuild asks for a new build of a package's unchanged source. It supersedes one that is running.
func (s *Store) Rebuild(ctx context.Context, key api.Key) (rebuilt *api.Package, err error) {
	_, err = s.UpdateStatus(ctx, []api.Key{key}, func(_ *Tx, o api.Object) (bool, error) {
		if rebuilt, _ = o.(*api.Package); rebuilt.Spec.Deployment != nil {
			return false, api.Errorf(api.ErrorInvalidArgument, "%s has code that is ready to run, so there is nothing to build", key)
		}
		rebuilt.Status = pendingBuild(rebuilt.Status.Artifact)
		rebuilt.Status.ForceBuild = true
		return true, nil
	})
	if err == nil && rebuilt == nil {
		err = notFound(key)
	}
	return rebuilt, err
}

// rebuildFor asks for new builds of an environment's packages, if a change to it bears on them.
// There may be more than one transaction holds, so this follows the change itself.
func (s *Store) rebuildFor(ctx context.Context, change step) error {
	after, _ := change.after.(*api.Environment)
	before, ok := change.before.(*api.Environment)
	if !ok {
		before, _ = builtin(change.key).(*api.Environment)
	}
	if before == nil || after == nil || before.Spec.Builder == nil || after.Spec.Builder == nil {
		return nil
	}
	was, is := &before.Spec, &after.Spec
	sameTools := was.Language == is.Language && cmp.Or(was.Builder.Image, was.Runtime.Image) == cmp.Or(is.Builder.Image, is.Runtime.Image)
	if sameTools && was.Builder.Command == is.Builder.Command {
		return nil
	}
	users, err := s.newTx(ctx).users(change.key)
	for keys := range slices.Chunk(users, api.MaxBatch) {
		if err != nil {
			break
		}
		_, err = s.UpdateStatus(ctx, keys, func(_ *Tx, o api.Object) (bool, error) {
			p, ok := o.(*api.Package)
			if !ok || p.Spec.Deployment != nil || sameTools && p.Spec.BuildCommand != "" {
				return false, nil
			}
			p.Status = pendingBuild(p.Status.Artifact)
			return true, nil
		})
	}
	return err
}

// pendingBuild keeps the old artifact, which serves until the build has succeeded.
func pendingBuild(artifact api.Checksum) api.PackageStatus {
	return api.PackageStatus{Build: api.BuildPending, BuildID: uuid.NewString(), Artifact: artifact}
}
