package store

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// paceLag is how many writes the mirror may be behind. The journal holds more than this many full batches.
	paceLag = 4
	// paceLimit keeps a mirror that is stuck from stopping writes.
	paceLimit = 2 * time.Second
)

// Event is a change to one object. Old is nil for a new one, and New for a deleted one.
type Event struct {
	Key      api.Key
	Old, New api.Object
}

type mirrored struct {
	object api.Object
	index  uint64
}

// Mirror is a copy of the store in memory, which keeps answering while Consul
// is down. The objects that it returns are shared, and must not be changed.
type Mirror struct {
	store *Store
	log   hclog.Logger

	// notifying orders deliveries to subscribers. It is taken before mu.
	notifying   sync.Mutex
	subscribers map[*func([]Event)]bool

	mu      sync.RWMutex
	objects map[api.Key]mirrored
	users   map[api.Key]map[api.Key]bool
	counts  map[scope]int
	seen    journal
	loaded  bool
	// advanced fires whenever seen changes.
	advanced blocking.Signal
}

// NewMirror returns a mirror that is empty until Run has loaded it.
func NewMirror(s *Store, log hclog.Logger) *Mirror {
	return &Mirror{
		store:       s,
		log:         log,
		subscribers: map[*func([]Event)]bool{},
		objects:     map[api.Key]mirrored{},
		users:       map[api.Key]map[api.Key]bool{},
		counts:      map[scope]int{},
	}
}

// update is what changed up to a state of the journal. A nil pair is a deletion.
type update struct {
	journal journal
	pairs   map[api.Key]*consul.KVPair
}

// Run follows the store until ctx ends.
func (m *Mirror) Run(ctx context.Context) error {
	return blocking.Watch(ctx, m.log, m.fetch, m.applyUpdate)
}

// fetch runs on the only goroutine that writes the mirror, so it reads without the lock.
func (m *Mirror) fetch(ctx context.Context, waitIndex uint64) (update, uint64, error) {
	j, index, err := m.store.readJournal(ctx, waitIndex)
	u := update{j, map[api.Key]*consul.KVPair{}}
	if err != nil || index == waitIndex {
		return u, index, err
	}
	var pairs consul.KVPairs
	// A fresh start follows an error, which may have been Consul going back to an older snapshot.
	if changed, complete := j.since(m.seen); complete && waitIndex != 0 {
		var paths []string
		for _, path := range changed {
			if key, ok := parseKeyPath(path); ok {
				u.pairs[key] = nil
				paths = append(paths, objectPath(key))
			}
		}
		pairs, err = m.store.readMany(ctx, paths)
	} else {
		m.log.Debug("listing all objects", "from_revision", m.seen.Revision, "revision", j.Revision)
		for key := range m.objects {
			u.pairs[key] = nil
		}
		pairs, err = m.store.listVisible(ctx, j)
	}
	for _, pair := range pairs {
		if key, ok := parseKeyPath(strings.TrimPrefix(pair.Key, objectsPrefix)); ok {
			u.pairs[key] = pair
		}
	}
	return u, index, err
}

func (m *Mirror) applyUpdate(u update) {
	var events []Event
	for key, pair := range u.pairs {
		old, known := m.objects[key]
		event := Event{Key: key, Old: old.object}
		if pair == nil && !known || pair != nil && pair.ModifyIndex == old.index {
			continue
		}
		if pair != nil {
			event.New = key.Kind.New()
			if err := decode(pair.Key, pair.Value, event.New); err != nil {
				m.log.Error("ignoring a change that cannot be read", "error", err)
				continue
			}
		}
		events = append(events, event)
	}
	sortEvents(events)

	m.notifying.Lock()
	defer m.notifying.Unlock()
	m.mu.Lock()
	for _, event := range events {
		m.record(event, u.pairs[event.Key])
	}
	m.mu.Unlock()
	if len(events) > 0 {
		for fn := range m.subscribers {
			(*fn)(events)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen, m.loaded = u.journal, true
	m.advanced.Fire()
}

func (m *Mirror) record(event Event, pair *consul.KVPair) {
	for _, used := range references(event.Old) {
		if delete(m.users[used], event.Key); len(m.users[used]) == 0 {
			delete(m.users, used)
		}
	}
	where := scope{event.Key.Kind, event.Key.Namespace}
	if event.New == nil {
		delete(m.objects, event.Key)
		if m.counts[where]--; m.counts[where] == 0 {
			delete(m.counts, where)
		}
		return
	}
	if event.Old == nil {
		m.counts[where]++
	}
	m.objects[event.Key] = mirrored{event.New, pair.ModifyIndex}
	for _, used := range event.New.References() {
		if m.users[used] == nil {
			m.users[used] = map[api.Key]bool{}
		}
		m.users[used][event.Key] = true
	}
}

// sortEvents puts objects before those that refer to them.
func sortEvents(events []Event) {
	slices.SortFunc(events, func(a, b Event) int {
		return slices.Index(kinds, a.Key.Kind) - slices.Index(kinds, b.Key.Kind)
	})
}

// Subscribe calls fn with the present state, and then with each batch of
// changes. fn must be quick. It may read the mirror, but not subscribe or cancel.
func (m *Mirror) Subscribe(fn func([]Event)) (cancel func()) {
	m.notifying.Lock()
	defer m.notifying.Unlock()
	m.mu.RLock()
	events := make([]Event, 0, len(m.objects))
	for key, entry := range m.objects {
		events = append(events, Event{Key: key, New: entry.object})
	}
	m.mu.RUnlock()
	sortEvents(events)
	fn(events)
	m.subscribers[&fn] = true
	return func() {
		m.notifying.Lock()
		defer m.notifying.Unlock()
		delete(m.subscribers, &fn)
	}
}

// WaitFor returns once the mirror is loaded, and its subscribers have seen a revision.
func (m *Mirror) WaitFor(ctx context.Context, revision uint64) error {
	for {
		m.mu.RLock()
		reached, advanced := m.loaded && m.seen.Revision >= revision, m.advanced.Next()
		m.mu.RUnlock()
		if reached {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// CatchUp waits for all that has been written so far, and returns its revision.
func (m *Mirror) CatchUp(ctx context.Context) (uint64, error) {
	revision, err := m.store.Revision(ctx)
	if err != nil {
		return 0, err
	}
	return revision, m.WaitFor(ctx, revision)
}

// Pace holds a writer back while the mirror is far behind this process's writes.
// A mirror that falls off the journal lists everything, which takes so long
// that, under a steady writer, it would fall off again.
func (m *Mirror) Pace(ctx context.Context) {
	if written := m.store.lastWrite.Load(); written > paceLag {
		ctx, cancel := context.WithTimeout(ctx, paceLimit)
		defer cancel()
		_ = m.WaitFor(ctx, written-paceLag) // the write is sound either way
	}
}
