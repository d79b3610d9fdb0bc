package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/store"
)

const (
	collectorLock  = "collector"
	collectTimeout = 10 * time.Minute
	// abandonedAfter spares a write that is only slow, however short the grace is.
	abandonedAfter = time.Hour
)

// errNoUsers may mean that Consul has lost its data, which must not cost the archives too.
var errNoUsers = errors.New("no package or function is stored")

// startCollector has one of the servers with the scheduler role delete unused archives.
func (s *server) startCollector(l *layer) error {
	grace, err := s.config.Archives.grace()
	if err != nil || !s.config.has(roleScheduler) {
		return err
	}
	log := s.log.Named("archives")
	l.run(func(ctx context.Context) error {
		return s.store.Lead(ctx, collectorLock, s.rpc.address, log, func(ctx context.Context, _ store.Term) error {
			collector := archive.Collector{Storage: s.archives, Grace: grace, Cluster: release.Digest(s.signer.PublicKey())[:12], Used: s.usedArchives}
			// The first pass comes at once, since it tells other clusters of this one.
			for again := true; again; again = blocking.Sleep(ctx, min(grace/4, 15*time.Minute)) {
				pass, cancel := context.WithTimeout(ctx, collectTimeout)
				deleted, err := collector.Collect(pass, time.Now())
				for _, blob := range deleted {
					log.Info("deleted an unused archive", "checksum", blob.Sum, "bytes", blob.Size)
				}
				if errors.Is(err, errNoUsers) {
					log.Debug("keeping all archives", "reason", err)
					err = nil
				}
				err = errors.Join(err, s.archives.Sweep(pass, time.Now().Add(-abandonedAfter)))
				cancel()
				if err != nil && ctx.Err() == nil {
					log.Warn("cannot collect unused archives", "error", err)
				}
			}
			return nil
		})
	})
	return nil
}

func (s *server) usedArchives(ctx context.Context, thorough bool) (map[string]bool, error) {
	if _, err := s.mirror.CatchUp(ctx); err != nil {
		return nil, err
	}
	kinds := []api.Kind{api.KindPackage, api.KindFunction}
	users := s.mirror.Select(func(key api.Key, _ api.Object) bool { return slices.Contains(kinds, key.Kind) })
	if thorough {
		// The mirror passes over an object that it cannot decode; the store fails.
		var err error
		if users, err = s.store.List(ctx, kinds...); err != nil {
			return nil, err
		}
	}
	if len(users) == 0 {
		return nil, errNoUsers
	}
	used := map[string]bool{}
	for _, user := range users {
		markArchives(used, user)
	}
	return used, nil
}

func markArchives(used map[string]bool, o api.Object) {
	for _, sum := range archive.NeededBy(o) {
		used[sum] = true
	}
}
