package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/blocking"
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
			collector := archive.Collector{Storage: s.archives, Grace: grace, Used: s.usedArchives}
			for blocking.Sleep(ctx, min(grace/4, 15*time.Minute)) {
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
	used := map[string]bool{}
	if thorough {
		if err := s.markStored(ctx, used); err != nil {
			return nil, err
		}
	}
	if _, err := s.mirror.CatchUp(ctx); err != nil {
		return nil, err
	}
	users := s.mirror.Select(func(key api.Key, _ api.Object) bool {
		return key.Kind == api.KindPackage || key.Kind == api.KindFunction
	})
	if len(users) == 0 {
		return nil, errNoUsers
	}
	for _, user := range users {
		markArchives(used, user)
	}
	return used, nil
}

// markStored reads Consul itself, because the mirror passes over an object that it cannot decode.
func (s *server) markStored(ctx context.Context, used map[string]bool) error {
	for _, kind := range []api.Kind{api.KindPackage, api.KindFunction} {
		prefix := "bivy/objects/" + string(kind) + "/"
		paths, _, err := s.consul.KV().Keys(prefix, "", (&consul.QueryOptions{RequireConsistent: true}).WithContext(ctx))
		if err != nil {
			return err
		}
		for _, path := range paths {
			namespace, name, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(path, prefix), ".json"), "/")
			object, err := s.store.Get(ctx, api.Key{Kind: kind, Namespace: namespace, Name: name})
			if err != nil && !api.HasCode(err, api.ErrorNotFound) {
				return fmt.Errorf("reading %s: %w", path, err)
			}
			markArchives(used, object)
		}
	}
	if len(used) == 0 {
		return errNoUsers
	}
	return nil
}

func markArchives(used map[string]bool, object api.Object) {
	switch o := object.(type) {
	case *api.Package:
		used[o.Status.Artifact.Sum] = true
		for _, a := range []*api.Archive{o.Spec.Source, o.Spec.Deployment} {
			if a != nil {
				used[a.Checksum.Sum] = true
			}
		}
	case *api.Function:
		for _, version := range o.Status.Versions {
			used[version.Artifact.Sum] = true
		}
	}
}
