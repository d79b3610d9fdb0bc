// Package secrets keeps the Nomad variables that are in use in memory, and fresh.
package secrets

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

const (
	// maxUnheld bounds the variables that nobody holds, and unheldTTL is how long one stays unread.
	maxUnheld   = 1024
	unheldTTL   = 5 * time.Minute
	readTimeout = 10 * time.Second
)

// Variable names a Nomad variable.
type Variable struct{ Namespace, Path string }

// Value is one item of a variable.
type Value struct {
	Text string
	// Index is Nomad's for the variable's last write. It says nothing about Text.
	Index uint64
}

// String keeps a value out of anything that prints it by mistake.
func (Value) String() string { return "[secret]" }

type entry struct {
	// turn is full during a read. Reads take turns, so an older answer never replaces a newer.
	turn chan struct{}

	// The cache's mutex guards the rest.
	latest *Snapshot
	holds  int
	usedAt time.Time
}

// Cache serves what it last read for as long as Nomad is down. It is safe for concurrent use.
type Cache struct {
	nomad *nomad.Client
	log   hclog.Logger
	// inUse wakes the watch, and outdated the reader.
	inUse, outdated chan struct{}

	mu          sync.Mutex
	entries     map[Variable]*entry
	unheld      map[Variable]*entry
	stale       map[Variable]*entry
	subscribers map[*func(Variable)]struct{}
}

// New returns a Cache, which follows changes only during Run.
func New(client *nomad.Client, log hclog.Logger) *Cache {
	return &Cache{
		nomad: client, log: log, inUse: make(chan struct{}, 1), outdated: make(chan struct{}, 1),
		entries: map[Variable]*entry{}, unheld: map[Variable]*entry{}, stale: map[Variable]*entry{},
		subscribers: map[*func(Variable)]struct{}{},
	}
}

// Get asks Nomad only about a variable that is not in memory. A missing
// variable or key is api.ErrorNotFound, and is remembered like a value.
func (c *Cache) Get(ctx context.Context, namespace string, ref api.SecretRef) (Value, error) {
	return c.get(ctx, Variable{namespace, ref.Path()}, ref, false)
}

// readFresh is Get, but always asks Nomad.
func (c *Cache) readFresh(ctx context.Context, namespace string, ref api.SecretRef) (Value, error) {
	return c.get(ctx, Variable{namespace, ref.Path()}, ref, true)
}

// Cached is Get without I/O: a variable that is not in memory is api.ErrorUnavailable.
func (c *Cache) Cached(namespace string, ref api.SecretRef) (Value, error) {
	return c.Snapshot(Variable{namespace, ref.Path()}).Value(namespace, ref)
}

// Snapshot returns what is in memory of a variable, or nil.
func (c *Cache) Snapshot(name Variable) *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[name]; e != nil {
		return e.latest
	}
	return nil
}

// Hold has a variable read in the background, and kept in memory until release is called. It does not block.
func (c *Cache) Hold(namespace string, ref api.SecretRef) (release func()) {
	name := Variable{namespace, ref.Path()}
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.hold(name)
	if e.latest == nil {
		c.markStale(name, e)
	}
	return sync.OnceFunc(func() { c.release(name, e) })
}

// Subscribe has changed called when a variable was first read, or has been
// written or deleted. No lock is held during the call, which may outlast cancel.
func (c *Cache) Subscribe(changed func(Variable)) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers[&changed] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.subscribers, &changed)
	}
}

func (c *Cache) get(ctx context.Context, name Variable, ref api.SecretRef, fresh bool) (Value, error) {
	c.mu.Lock()
	if e := c.entries[name]; e != nil && e.latest != nil && !fresh {
		defer c.mu.Unlock()
		e.usedAt = time.Now()
		return e.latest.Value(name.Namespace, ref)
	}
	e := c.hold(name)
	c.mu.Unlock()
	defer c.release(name, e)
	if err := c.read(ctx, name, e, fresh); err != nil {
		return Value{}, err
	}
	return c.Cached(name.Namespace, ref)
}

// hold expects the mutex to be held.
func (c *Cache) hold(name Variable) *entry {
	e := c.entries[name]
	if e == nil {
		e = &entry{turn: make(chan struct{}, 1)}
		c.entries[name] = e
		blocking.Wake(c.inUse)
	}
	e.holds++
	delete(c.unheld, name)
	return e
}

func (c *Cache) release(name Variable, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.holds--; e.holds > 0 {
		return
	}
	e.usedAt, c.unheld[name] = time.Now(), e
	if len(c.unheld) > maxUnheld {
		oldest := name
		for other, candidate := range c.unheld {
			if candidate.usedAt.Before(c.unheld[oldest].usedAt) {
				oldest = other
			}
		}
		c.forget(oldest)
	}
}

// forget expects the mutex to be held.
func (c *Cache) forget(name Variable) {
	delete(c.entries, name)
	delete(c.unheld, name)
	delete(c.stale, name)
}

// read brings an entry up to date. Without again, callers who miss together share one request.
func (c *Cache) read(ctx context.Context, name Variable, e *entry, again bool) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	select {
	case e.turn <- struct{}{}:
	case <-ctx.Done():
		return readError(name, ctx.Err())
	}
	notify, err := c.readInTurn(ctx, name, e, again)
	<-e.turn
	for _, changed := range notify {
		changed(name)
	}
	return err
}

func (c *Cache) readInTurn(ctx context.Context, name Variable, e *entry, again bool) (notify []func(Variable), err error) {
	if e.latest != nil && !again { // only the one whose turn it is writes latest
		return nil, nil
	}
	found, _, err := c.nomad.Variables().Peek(name.Path, (&nomad.QueryOptions{Namespace: name.Namespace}).WithContext(ctx))
	if err != nil {
		return nil, readError(name, err)
	}
	if found == nil {
		found = &nomad.Variable{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.latest == nil || e.latest.Index != found.ModifyIndex {
		for changed := range c.subscribers {
			notify = append(notify, *changed)
		}
	}
	e.latest = &Snapshot{found.Items, found.ModifyIndex}
	return notify, nil
}

func readError(name Variable, err error) error {
	if status, _ := nomadjob.Reply(err); status == http.StatusForbidden {
		return api.Errorf(api.ErrorNotAuthorized, "Bivy's Nomad token may not read the variable %q in the namespace %q", name.Path, name.Namespace)
	}
	return api.Errorf(api.ErrorUnavailable, "reading the Nomad variable %q in the namespace %q: %v", name.Path, name.Namespace, err)
}
