package scheduler

import (
	"context"
	"slices"
	"sync"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/secrets"
	"github.com/bivyfn/bivy/internal/store"
)

// fakeStore is the store, with a mirror that is never behind unless it is told to be.
type fakeStore struct {
	mu         sync.Mutex
	objects    map[api.Key]api.Object
	subscriber func([]store.Event)
	// behind holds events back until the next CatchUp.
	behind  bool
	pending []store.Event
	// tooLarge names a function whose status cannot be written.
	tooLarge string
}

func (s *fakeStore) put(objects ...api.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range objects {
		s.write(api.KeyOf(o), o)
	}
	s.notify()
}

func (s *fakeStore) delete(keys ...api.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		s.write(key, nil)
		delete(s.objects, key)
	}
	s.notify()
}

func (s *fakeStore) write(key api.Key, o api.Object) {
	s.pending = append(s.pending, store.Event{Key: key, Old: s.objects[key], New: o})
	s.objects[key] = o
}

func (s *fakeStore) notify() {
	if s.subscriber != nil && !s.behind {
		s.subscriber(s.pending)
		s.pending = nil
	}
}

func (s *fakeStore) Subscribe(fn func([]store.Event)) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriber, s.pending = fn, nil
	for key, o := range s.objects {
		s.pending = append(s.pending, store.Event{Key: key, New: o})
	}
	s.notify()
	return func() {}
}

func (s *fakeStore) CatchUp(context.Context) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behind = false
	s.notify()
	return 0, nil
}

func (s *fakeStore) WaitFor(context.Context, uint64) error { return nil }

func (s *fakeStore) Function(namespace, name string) *api.Function {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn, _ := s.objects[api.Key{Kind: api.KindFunction, Namespace: namespace, Name: name}].(*api.Function)
	return fn
}

func (s *fakeStore) update(_ context.Context, keys []api.Key, edit func(transaction, api.Object) (bool, error)) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(keys, func(key api.Key) bool { return key.Name == s.tooLarge }) {
		return 0, api.Errorf(api.ErrorSizeLimitExceeded, "the value is too large")
	}
	defer s.notify()
	for _, key := range keys {
		stored, ok := s.objects[key].(*api.Function)
		if !ok {
			continue
		}
		fn := *stored
		fn.Status.Versions = slices.Clone(fn.Status.Versions)
		if changed, err := edit(s, &fn); err != nil {
			return 0, err
		} else if changed {
			s.write(key, &fn)
		}
	}
	return 0, nil
}

// Get and PinnedVersions are for update's edit, which has the mutex.
func (s *fakeStore) Get(key api.Key) (api.Object, error) { return s.objects[key], nil }

func (s *fakeStore) PinnedVersions(api.Key) (map[int]bool, error) { return map[int]bool{1: true}, nil }

// Locate gives an archive whose content is its checksum.
func (s *fakeStore) Locate(_ context.Context, sum api.Checksum) (api.Archive, error) {
	if sum.Sum == "missing" {
		return api.Archive{}, api.Errorf(api.ErrorNotFound, "no such archive")
	}
	return api.Archive{Literal: []byte(sum.Sum)}, nil
}

// fakeVariables has one variable, db.
type fakeVariables struct {
	mu         sync.Mutex
	inNomad    *secrets.Snapshot
	cached     *secrets.Snapshot
	subscriber func(secrets.Variable)
	holds      int
}

// set writes the variable, and has the cache learn of that only if read is set.
func (v *fakeVariables) set(password string, read bool) {
	v.mu.Lock()
	v.inNomad = &secrets.Snapshot{Items: map[string]string{"password": password}, Index: v.inNomad.Index + 1}
	if read {
		v.cached = v.inNomad
		defer v.subscriber(secrets.Variable{Namespace: namespace, Path: "db"})
	}
	v.mu.Unlock()
}

func (v *fakeVariables) Subscribe(changed func(secrets.Variable)) func() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.subscriber = changed
	return func() {}
}

func (v *fakeVariables) Hold(string, api.SecretRef) func() {
	v.addHolds(+1)
	return func() { v.addHolds(-1) }
}

func (v *fakeVariables) addHolds(n int) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.holds += n
	return v.holds
}

func (v *fakeVariables) Snapshot(secrets.Variable) *secrets.Snapshot {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.cached
}

func (v *fakeVariables) Latest(_ context.Context, namespace string) secrets.Lookup {
	return func(ref api.SecretRef) (secrets.Value, error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		return v.inNomad.Value(namespace, ref)
	}
}
