package apiserver

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/snapshot"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/version"
)

// archiveLookups is how many archives are looked for at once.
const archiveLookups = 16

func (s *server) saveSnapshot(r *request) (any, error) {
	ctx := r.Context()
	objects, revision, err := s.Store.Export(ctx)
	if err != nil {
		return nil, err
	}
	saved := snapshot.Snapshot{Release: version.String(), SavedAt: time.Now().UTC().Truncate(time.Second), Revision: revision, Objects: objects}
	if err := s.findArchives(ctx, saved.Archives()); err != nil {
		return nil, err
	}
	r.w.Header().Set("Content-Type", binaryType)
	r.w.Header().Set("Cache-Control", "no-store")
	if err := saved.Write(ctx, r.w, s.Archives.Open); err != nil {
		if ctx.Err() == nil {
			s.Logger.Error("cannot save a snapshot", "error", err)
		}
		// The status has gone out, so only a broken reply can tell the caller.
		_ = http.NewResponseController(r.w).Flush()
		panic(http.ErrAbortHandler)
	}
	return nil, nil
}

// findArchives names a lost archive while an error can still be sent.
func (s *server) findArchives(ctx context.Context, users map[string]api.Key) error {
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(archiveLookups)
	for sum, user := range users {
		lookups.Go(func() error {
			if _, err := s.Archives.Stat(ctx, sum); err != nil {
				return store.Blame(user, err)
			}
			return nil
		})
	}
	return lookups.Wait()
}

// restoreSnapshot stores archives as they arrive. The collector spares them, as
// it deletes nothing in a cluster that shows no objects.
func (s *server) restoreSnapshot(r *request) (any, error) {
	ctx := r.Context()
	if err := s.Store.CheckEmpty(ctx); err != nil {
		return nil, err
	}
	file, err := snapshot.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	plan, err := store.PlanRestore(file.Objects, file.Revision)
	if err != nil {
		return nil, err
	}
	if err := s.admitRestored(ctx, file.Objects); err != nil {
		return nil, err
	}
	if err := file.Finish(ctx, s.Archives.Put); err != nil {
		return nil, err
	}
	summary := file.Summary()
	// One secret that was lost must not keep every other function from coming back.
	if err := s.requireSecrets(ctx, file.Objects); err != nil {
		summary.Warnings = append(summary.Warnings, api.AsError(err).Message)
	}
	// Nor must a lost bearer key. Routers let nobody through a route whose key they cannot read.
	for _, o := range file.Objects {
		if err := s.requireBearerKey(o); err != nil {
			summary.Warnings = append(summary.Warnings, api.AsError(store.Blame(api.KeyOf(o), err)).Message)
			break
		}
	}
	revision, err := s.Store.Restore(ctx, plan)
	if err != nil {
		return nil, err
	}
	s.Logger.Info("restored a snapshot", "saved_at", file.SavedAt, "objects", len(file.Objects), "archives", summary.Archives)
	return summary, s.Cluster.Sync(ctx, revision)
}

func (s *server) admitRestored(ctx context.Context, objects []api.Object) error {
	namespaces := map[string]bool{}
	for _, o := range objects {
		namespaces[o.Meta().Namespace] = true
		if err := s.AdmitTrigger(o); err != nil {
			return store.Blame(api.KeyOf(o), err)
		}
	}
	var missing []string
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		if err := s.checkNamespace(ctx, namespace); api.HasCode(err, api.ErrorNotFound) {
			missing = append(missing, namespace)
		} else if err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		return api.Errorf(api.ErrorNotFound, "the snapshot has objects in namespaces that Nomad lacks: %q; make each with `nomad namespace apply`", missing)
	}
	return nil
}
