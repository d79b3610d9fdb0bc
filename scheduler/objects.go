package scheduler

import (
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/workerapi"
)

// function is a stored function, with what is known about it but not stored.
type function struct {
	*api.Function // the mirror's: read-only
	pkg           *api.Package
	// target is the version that the spec describes, or 0 while there is none.
	target int
	// environments names those that its wanted versions run in.
	environments []string
	// outcomes holds results of loads until the status has them.
	outcomes map[int]release.Outcome
	// unwritable is why the store refuses the status for good.
	unwritable error
	lastError  *api.Failure
	// errorVersion is the version that lastError is about, or 0.
	errorVersion int
	changed      signal
}

func (f *function) versionID(number int) workerapi.Version {
	return workerapi.Version{Namespace: f.Metadata.Namespace, Function: f.Metadata.Name, UID: f.Metadata.UID, Number: number}
}

// candidate is the version that goes live once it has loaded, or 0.
func (f *function) candidate() int {
	if f.target == f.Status.Live {
		return 0
	}
	return f.target
}

func functionKey(id workerapi.Version) api.Key {
	return api.Key{Kind: api.KindFunction, Namespace: id.Namespace, Name: id.Function}
}

func environmentKey(namespace, name string) api.Key {
	return api.Key{Kind: api.KindEnvironment, Namespace: namespace, Name: name}
}

// owner returns a version's function, or nil if that was deleted.
func (s *Scheduler) owner(id workerapi.Version) *function {
	if f := s.functions[functionKey(id)]; f != nil && f.Metadata.UID == id.UID {
		return f
	}
	return nil
}

// routed reports whether triggers send calls to a version.
func (s *Scheduler) routed(f *function, number int) bool {
	return number == f.Status.Live || s.pins[api.KeyOf(f.Function)][number] > 0
}

// objectsChanged follows the mirror. It takes the mutex itself.
func (s *Scheduler) objectsChanged(events []store.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	functions, environments := map[api.Key]bool{}, map[api.Key]bool{}
	for _, event := range events {
		switch event.Key.Kind {
		case api.KindEnvironment:
			environments[event.Key] = true
		case api.KindFunction:
			functions[event.Key] = true
		case api.KindPackage:
			if pkg, ok := event.New.(*api.Package); ok && changesUsers(event.Old, pkg) {
				for _, user := range s.config.Mirror.Users(event.Key) {
					functions[user] = true
				}
			}
		default:
			s.countPins(event.Old, -1, functions)
			s.countPins(event.New, +1, functions)
		}
	}
	for key := range environments {
		s.syncEnvironment(s.pool(key), now)
	}
	for key := range functions {
		s.syncFunction(key, now)
	}
}

// changesUsers reports whether a change to a package bears on the functions that use it.
func changesUsers(old api.Object, pkg *api.Package) bool {
	was, ok := old.(*api.Package)
	return !ok || was.Spec.Environment != pkg.Spec.Environment || was.Status.Build != pkg.Status.Build ||
		was.Status.Artifact != pkg.Status.Artifact || was.Status.BuildError != pkg.Status.BuildError
}

func (s *Scheduler) countPins(o api.Object, delta int, touched map[api.Key]bool) {
	trigger, ok := o.(api.Trigger)
	if !ok {
		return
	}
	for _, share := range trigger.Target().Shares() {
		if share.Version == 0 {
			continue
		}
		key := api.Key{Kind: api.KindFunction, Namespace: o.Meta().Namespace, Name: share.Name}
		touched[key] = true
		if s.pins[key] == nil {
			s.pins[key] = map[int]int{}
		}
		pins := s.pins[key]
		if pins[share.Version] += delta; pins[share.Version] <= 0 {
			delete(pins, share.Version)
		}
		if len(pins) == 0 {
			delete(s.pins, key)
		}
	}
}

// syncFunction takes in a change to a function, its package or its pins.
func (s *Scheduler) syncFunction(key api.Key, now time.Time) {
	stored := s.config.Mirror.Function(key.Namespace, key.Name)
	var before function
	if f := s.functions[key]; f != nil {
		f.changed.fire()
		before = *f
		if stored == nil || stored.Metadata.UID != f.Metadata.UID {
			delete(s.functions, key)
		}
	}
	s.holdSecrets(key, before.Function, stored)
	if stored != nil {
		s.updateFunction(key, stored, now)
	}
	if before.Function == nil {
		return
	}
	// Released after the new ones were taken, so that a pool in use never drops to no users.
	for _, name := range before.environments {
		s.countUser(environmentKey(key.Namespace, name), -1, now)
	}
	for _, def := range before.Status.Versions {
		if v := s.versions[before.versionID(def.Number)]; v != nil {
			s.reconcileVersion(v, now)
		}
	}
}

func (s *Scheduler) updateFunction(key api.Key, stored *api.Function, now time.Time) {
	f := s.functions[key]
	if f == nil {
		f = &function{}
		s.functions[key] = f
	}
	f.Function, f.pkg = stored, s.config.Mirror.Package(key.Namespace, stored.Spec.Package)
	f.target, f.environments, f.unwritable = 0, nil, nil
	if def := release.Target(stored, f.pkg); def != nil {
		f.target = def.Number
	}
	if release.Due(stored, f.pkg) {
		s.unreleased[key] = struct{}{}
		s.wakeReleases()
	}
	for _, def := range stored.Status.Versions {
		routed := s.routed(f, def.Number)
		if (routed || def.Number == f.target) && !slices.Contains(f.environments, def.Environment) {
			f.environments = append(f.environments, def.Environment)
			s.countUser(environmentKey(key.Namespace, def.Environment), +1, now)
		}
		if id := f.versionID(def.Number); routed && def.Spec.Scaling.Min > 0 || s.versions[id] != nil {
			s.reconcileVersion(s.version(id), now)
		}
	}
	s.tryCandidate(f, now)
}

// tryCandidate loads the version that is to go live. One that has failed waits for a deployer to ask again.
func (s *Scheduler) tryCandidate(f *function, now time.Time) {
	number := f.candidate()
	if _, tried := f.outcomes[number]; number == 0 || tried || f.Status.Version(number).State == api.VersionFailed {
		return
	}
	v := s.version(f.versionID(number))
	v.trial = true
	s.reconcileVersion(v, now)
}
