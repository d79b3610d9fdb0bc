package store

import (
	"maps"
	"math"
	"slices"

	"github.com/bivyfn/bivy/api"
)

// scope is what the mirror keeps counts by.
type scope struct {
	kind      api.Kind
	namespace string
}

// Get returns an object, which may be a built-in environment, or nil.
func (m *Mirror) Get(key api.Key) api.Object {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if entry, ok := m.objects[key]; ok {
		return entry.object
	}
	return builtin(key)
}

// Function returns a function, or nil.
func (m *Mirror) Function(namespace, name string) *api.Function {
	f, _ := m.Get(api.Key{Kind: api.KindFunction, Namespace: namespace, Name: name}).(*api.Function)
	return f
}

// Package returns a package, or nil.
func (m *Mirror) Package(namespace, name string) *api.Package {
	p, _ := m.Get(api.Key{Kind: api.KindPackage, Namespace: namespace, Name: name}).(*api.Package)
	return p
}

// Environment returns a stored or built-in environment, or nil.
func (m *Mirror) Environment(namespace, name string) *api.Environment {
	e, _ := m.Get(api.Key{Kind: api.KindEnvironment, Namespace: namespace, Name: name}).(*api.Environment)
	return e
}

// Users lists, in order, the objects that refer to one.
func (m *Mirror) Users(key api.Key) []api.Key {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(m.users[key]), compareKeys)
}

// Count returns how many objects of a kind are stored in a namespace, or in api.AllNamespaces.
func (m *Mirror) Count(kind api.Kind, namespace string) (count int) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for where, n := range m.counts {
		if where.kind == kind && (where.namespace == namespace || namespace == api.AllNamespaces) {
			count += n
		}
	}
	return count
}

// Namespaces lists, in order, those that hold an object.
func (m *Mirror) Namespaces() (names []string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for where := range m.counts {
		names = append(names, where.namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Select returns the stored objects that keep accepts, in order of kind, namespace and name.
func (m *Mirror) Select(keep func(api.Key, api.Object) bool) []api.Object {
	return m.First(math.MaxInt, keep)
}

// First returns the first n of what Select would, without sorting the rest. n must be positive.
func (m *Mirror) First(n int, keep func(api.Key, api.Object) bool) []api.Object {
	type candidate struct {
		key    api.Key
		object api.Object
	}
	var found []candidate
	trimmed := false // from then on, nothing after found[n-1] can be among the first
	trim := func() {
		slices.SortFunc(found, func(a, b candidate) int { return compareKeys(a.key, b.key) })
		found, trimmed = found[:min(n, len(found))], true
	}
	m.mu.RLock()
	for key, entry := range m.objects {
		if !keep(key, entry.object) || trimmed && compareKeys(key, found[n-1].key) > 0 {
			continue
		}
		if found = append(found, candidate{key, entry.object}); len(found)/2 == n {
			trim()
		}
	}
	m.mu.RUnlock()
	trim()
	objects := make([]api.Object, len(found))
	for i, c := range found {
		objects[i] = c.object
	}
	return objects
}
