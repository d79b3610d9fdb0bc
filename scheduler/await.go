package scheduler

import (
	"context"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
)

const (
	// adoptionPatience is how long a deployer waits for a new leader to get going.
	adoptionPatience = 30 * time.Second
	// maxLoadTries is how many loads in a row may fail, through no fault of the code, before a deployer is told.
	maxLoadTries = 6
)

// awaited is the load that one Await has asked for.
type awaited struct {
	version *version
	since   time.Time
}

// Await returns once a function, as of a revision of the store or later, is live
// and has loaded once. Otherwise it returns the cause.
func (s *Scheduler) Await(ctx context.Context, function api.Key, revision uint64) error {
	if err := s.awaitAdoption(ctx, adoptionPatience); err != nil {
		return err
	}
	if err := s.config.Mirror.WaitFor(ctx, revision); err != nil {
		return err
	}
	if err := s.checkSecrets(ctx, function); err != nil {
		return err
	}
	var load awaited
	defer s.locked(func() {
		if load.version != nil {
			s.unwatch(load.version)
		}
	})
	for {
		s.mu.Lock()
		f := s.functions[function]
		if f == nil {
			s.mu.Unlock()
			return api.Errorf(api.ErrorNotFound, "%s", function)
		}
		done, err := s.advanceRelease(f, &load, time.Now())
		changed := f.changed.next()
		s.mu.Unlock()
		if done || err != nil {
			return err
		}
		// A pool's troubles are not signalled to every function in it.
		if err := s.pause(ctx, changed, 500*time.Millisecond); err != nil {
			return err
		}
	}
}

func (s *Scheduler) advanceRelease(f *function, load *awaited, now time.Time) (done bool, err error) {
	switch {
	case f.pkg != nil && f.Spec.RolledBackTo == 0 && release.BuildOutdated(f.pkg, s.config.Mirror.Environment(f.Metadata.Namespace, f.pkg.Spec.Environment), nil):
		return false, nil
	case f.pkg != nil && f.pkg.Status.Build == api.BuildFailed && f.Spec.RolledBackTo == 0:
		return false, api.Errorf(api.ErrorBuildFailed, "%s: %s", api.KeyOf(f.pkg), f.pkg.Status.BuildError)
	case f.unwritable != nil:
		return false, f.unwritable
	case f.target == 0:
		return false, nil
	}
	if _, unwritten := f.outcomes[f.target]; unwritten {
		s.wakeReleases()
		return false, nil
	}
	def := f.Status.Version(f.target)
	if def.State == api.VersionLoaded && f.Status.Live == f.target {
		return true, nil
	}
	if err := s.checkEnvironment(f, def); err != nil {
		return false, err
	}
	v, p := s.version(f.versionID(f.target)), s.pools[environmentKey(f.Metadata.Namespace, def.Environment)]
	if v != load.version {
		if load.version != nil {
			s.unwatch(load.version)
		}
		*load = awaited{v, now}
		v.watchers++
		// The deployer may have mended the cause, so no backoff applies.
		v.retryAt, p.retryAt = time.Time{}, time.Time{}
	}
	if v.failure != nil && v.failedAt.After(load.since) && (api.HasCode(v.failure, api.ErrorLoadFailed) || v.failures >= maxLoadTries) {
		return false, v.failure
	}
	if !v.trial || load.since.Equal(now) {
		v.trial = true
		s.reconcileVersion(v, now)
	}
	if v.queued > 0 {
		if cause := p.hopeless(load.since, now); cause != "" {
			s.noteError(v, cause, now)
			return false, api.Errorf(api.ErrorUnavailable, "%s has no allocation to load into: %s", p.key, cause)
		}
	}
	return false, nil
}
