package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/store"
)

const (
	collectTimeout = 10 * time.Minute
	// abandonedAfter spares a write that is only slow, however short the grace is.
	abandonedAfter = time.Hour
)

// errNoUsers may mean that Consul has lost its data, which must not cost the archives too.
var errNoUsers = errors.New("no package or function is stored")

// Run collects until ctx ends. The first pass comes at once, since it tells other clusters of this one.
func (c *Collector) Run(ctx context.Context, log hclog.Logger) {
	for again := true; again; again = blocking.Sleep(ctx, min(c.Grace/4, 15*time.Minute)) {
		if err := c.pass(ctx, log); err != nil && ctx.Err() == nil {
			log.Warn("cannot collect unused archives", "error", err)
		}
	}
}

func (c *Collector) pass(ctx context.Context, log hclog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	deleted, err := c.Collect(ctx, time.Now())
	for _, blob := range deleted {
		log.Info("deleted an unused archive", "checksum", blob.Sum, "bytes", blob.Size)
	}
	if errors.Is(err, errNoUsers) {
		log.Debug("keeping all archives", "reason", err)
		err = nil
	}
	return errors.Join(err, c.Storage.Sweep(ctx, time.Now().Add(-abandonedAfter)))
}

// UsedIn returns a Collector's Used, for the objects in a store.
func UsedIn(stored *store.Store, mirror *store.Mirror) func(context.Context, bool) (map[string]bool, error) {
	kinds := slices.Collect(maps.Keys(archivesOf))
	return func(ctx context.Context, thorough bool) (map[string]bool, error) {
		_, err := mirror.CatchUp(ctx)
		if err != nil {
			return nil, err
		}
		users := mirror.Select(func(key api.Key, _ api.Object) bool { return slices.Contains(kinds, key.Kind) })
		if thorough {
			// The mirror passes over an object that it cannot decode; the store fails.
			if users, err = stored.List(ctx, kinds...); err != nil {
				return nil, err
			}
		}
		if len(users) == 0 {
			return nil, errNoUsers
		}
		return usedBy(users...), nil
	}
}

func usedBy(users ...api.Object) map[string]bool {
	used := map[string]bool{}
	for _, user := range users {
		for _, sum := range NeededBy(user) {
			used[sum] = true
		}
	}
	return used
}
