package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// Export reads every object at one instant, with a revision that no resource version exceeds.
// Unlike List, it fails rather than leave out what a later release has stored.
func (s *Store) Export(ctx context.Context) (objects []api.Object, revision uint64, err error) {
	before, _, err := s.readJournal(ctx, 0)
	if err != nil {
		return nil, 0, err
	}
	pairs, _, err := s.consul.KV().List(objectsPrefix, readOptions(ctx))
	if err != nil {
		return nil, 0, unavailable(ctx, err)
	}
	after, _, err := s.readJournal(ctx, 0)
	if err != nil {
		return nil, 0, err
	}
	if before.Restoring || after.Restoring {
		return nil, 0, errRestoring
	}
	if before.Epoch != after.Epoch {
		return s.Export(ctx) // the list may have caught a restore half way
	}
	for _, pair := range pairs {
		key, ok := parseKeyPath(strings.TrimPrefix(pair.Key, objectsPrefix))
		if !ok {
			return nil, 0, fmt.Errorf("the Consul key %s holds a kind of object that this Bivy does not know: upgrade Bivy", pair.Key)
		}
		o := key.Kind.New()
		if err := decode(pair.Key, pair.Value, o); err != nil {
			return nil, 0, err
		}
		objects = append(objects, o)
	}
	return objects, after.Revision, nil
}
