package scheduler

import (
	"context"
	"maps"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/store"
)

// pendingRelease is what a status write needs from memory.
type pendingRelease struct {
	uid      string
	outcomes map[int]release.Outcome
}

func (s *Scheduler) wakeReleases() { blocking.Wake(s.releaseWake) }

// recordOutcome has the result of a load written to the function's status.
func (s *Scheduler) recordOutcome(v *version, result release.Outcome) {
	f := s.owner(v.id)
	if f == nil {
		return
	}
	def := f.Status.Version(v.id.Number)
	_, pending := f.outcomes[v.id.Number]
	promotes := v.id.Number == f.candidate() && result.State == api.VersionLoaded
	if def == nil || !pending && !promotes && result.RecordedIn(def) {
		return
	}
	if f.outcomes == nil {
		f.outcomes = map[int]release.Outcome{}
	}
	f.outcomes[v.id.Number] = result
	s.unreleased[functionKey(v.id)] = struct{}{}
	// After a cold call nobody waits for the write, so it keeps out of the call's way until the next tick.
	if v.trial {
		s.wakeReleases()
	}
}

func (s *Scheduler) releaseLoop(ctx context.Context) {
	delays := blocking.NewBackoff()
	for ctx.Err() == nil {
		var batch map[api.Key]pendingRelease
		s.locked(func() { batch = s.takeReleases() })
		switch {
		case len(batch) == 0:
			select {
			case <-s.releaseWake:
			case <-ctx.Done():
			}
		case s.releaseBatch(ctx, batch):
			delays.Reset()
		default:
			blocking.Sleep(ctx, delays.NextBackOff())
		}
	}
}

func (s *Scheduler) takeReleases() map[api.Key]pendingRelease {
	batch := map[api.Key]pendingRelease{}
	for key := range s.unreleased {
		if len(batch) == api.MaxBatch {
			break
		}
		delete(s.unreleased, key)
		if f := s.functions[key]; f != nil && (len(f.outcomes) > 0 || release.Due(f.Function, f.pkg)) {
			batch[key] = pendingRelease{f.Metadata.UID, maps.Clone(f.outcomes)}
		}
	}
	return batch
}

// releaseBatch reports whether any of the batch was written. The rest is tried again later.
func (s *Scheduler) releaseBatch(ctx context.Context, batch map[api.Key]pendingRelease) (progress bool) {
	err := s.writeReleases(ctx, batch)
	if ctx.Err() != nil {
		return false
	}
	if err != nil && len(batch) > 1 && !api.HasCode(err, api.ErrorUnavailable) {
		// The batch may be too large for one transaction, and one function must not hold up the others.
		for key, pending := range batch {
			progress = s.releaseBatch(ctx, map[api.Key]pendingRelease{key: pending}) || progress
		}
		return progress
	}
	if err != nil {
		s.log.Warn("recording versions failed", "error", err)
	}
	s.locked(func() {
		for key, pending := range batch {
			s.releaseEnded(key, pending, err)
		}
	})
	return err == nil
}

func (s *Scheduler) releaseEnded(key api.Key, written pendingRelease, err error) {
	f := s.functions[key]
	if f == nil || f.Metadata.UID != written.uid {
		return
	}
	switch {
	case err == nil:
		maps.DeleteFunc(f.outcomes, func(number int, result release.Outcome) bool { return written.outcomes[number] == result })
		s.tryCandidate(f, time.Now())
	case api.HasCode(err, api.ErrorSizeLimitExceeded):
		f.unwritable, f.errorVersion = err, 0
		f.lastError = &api.Failure{Time: time.Now(), Message: "recording its versions: " + api.AsError(err).Message}
	default:
		s.unreleased[key] = struct{}{}
	}
	f.changed.fire()
}

// writeReleases returns once the mirror shows the write.
func (s *Scheduler) writeReleases(ctx context.Context, batch map[api.Key]pendingRelease) error {
	keys := make([]api.Key, 0, len(batch))
	for key := range batch {
		keys = append(keys, key)
	}
	revision, err := s.config.Store.UpdateStatus(ctx, keys, func(tx *store.Tx, o api.Object) (bool, error) {
		fn, ok := o.(*api.Function)
		pending := batch[api.KeyOf(o)]
		if !ok || fn.Metadata.UID != pending.uid {
			return false, nil
		}
		return releaseInTx(tx, fn, pending.outcomes)
	})
	if err != nil {
		return err
	}
	return s.config.Mirror.WaitFor(ctx, revision)
}

func releaseInTx(tx *store.Tx, fn *api.Function, outcomes map[int]release.Outcome) (bool, error) {
	o, err := tx.Get(api.Key{Kind: api.KindPackage, Namespace: fn.Metadata.Namespace, Name: fn.Spec.Package})
	if err != nil && !api.HasCode(err, api.ErrorNotFound) {
		return false, err
	}
	pkg, _ := o.(*api.Package)
	if !release.Advance(fn, pkg, outcomes, time.Now()) {
		return false, nil
	}
	if release.NeedsTrim(fn) {
		pinned, err := tx.PinnedVersions(api.KeyOf(fn))
		if err != nil {
			return false, err
		}
		release.Trim(fn, pinned)
	}
	return true, nil
}
