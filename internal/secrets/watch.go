package secrets

import (
	"context"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	watchWait = time.Minute
	// watchGap merges a burst of writes into one listing.
	watchGap      = 100 * time.Millisecond
	parallelReads = 8
)

// Run keeps the cache fresh until ctx ends. It has one query open, and none while the cache is empty.
func (c *Cache) Run(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return blocking.Watch(ctx, c.log, c.list, c.listed) })
	c.refresh(ctx)
	return group.Wait()
}

// list returns the index of every variable. Nomad's list holds no values.
func (c *Cache) list(ctx context.Context, waitIndex uint64) (map[Variable]uint64, uint64, error) {
	for c.empty() {
		select {
		case <-c.inUse:
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		}
	}
	blocking.Sleep(ctx, watchGap)
	ctx, cancel := context.WithTimeout(ctx, watchWait+2*readTimeout)
	defer cancel()
	options := nomad.QueryOptions{Namespace: nomad.AllNamespacesNamespace, WaitIndex: waitIndex, WaitTime: watchWait}
	all, meta, err := c.nomad.Variables().List(options.WithContext(ctx))
	if err != nil {
		return nil, 0, err
	}
	// Only while Nomad answers, so that what is dropped can be read again.
	c.dropUnused()
	indexes := make(map[Variable]uint64, len(all))
	for _, v := range all {
		indexes[Variable{v.Namespace, v.Path}] = v.ModifyIndex
	}
	return indexes, meta.LastIndex, nil
}

func (c *Cache) empty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries) == 0
}

func (c *Cache) dropUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, e := range c.unheld {
		if time.Since(e.usedAt) > unheldTTL {
			c.forget(name)
		}
	}
}

func (c *Cache) listed(indexes map[Variable]uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, e := range c.entries {
		// A read under way may bring something older than the list.
		if e.latest.index() != indexes[name] || len(e.turn) > 0 {
			c.markStale(name, e)
		}
	}
}

// markStale expects the mutex to be held.
func (c *Cache) markStale(name Variable, e *entry) {
	if c.entries[name] == e {
		c.stale[name] = e
		blocking.Wake(c.outdated)
	}
}

// refresh reads the stale variables until ctx ends.
func (c *Cache) refresh(ctx context.Context) {
	for {
		select {
		case <-c.outdated:
			blocking.Retry(ctx, c.log, "reading secrets", c.readStale)
		case <-ctx.Done():
			return
		}
	}
}

// readStale leaves stale what it cannot read.
func (c *Cache) readStale(ctx context.Context) error {
	c.mu.Lock()
	batch := c.stale
	c.stale = map[Variable]*entry{}
	c.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for name, e := range batch {
		group.Go(func() error {
			err := c.read(ctx, name, e, true)
			if err != nil {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.markStale(name, e)
			}
			return err
		})
	}
	return group.Wait()
}
