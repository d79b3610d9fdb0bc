// Package store keeps Bivy's objects in Consul KV.
//
// Every write is one transaction that also check-and-sets the journal. So
// writes are serializable, rules that span objects hold under any number of
// writers, and a watcher follows one small key however many objects there are.
package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	consul "github.com/hashicorp/consul/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/signing"
)

// formatVersion is that of every value below.
const formatVersion = 1

const (
	journalPath    = "bivy/journal.json"
	objectsPrefix  = "bivy/objects/"
	usersPrefix    = "bivy/users/"
	patternsPrefix = "bivy/patterns/"
	locksPrefix    = "bivy/locks/"
	signingKeyPath = "bivy/signing-key.json"

	// valueSuffix cannot occur in a name, so no value's path is a prefix of another's.
	valueSuffix = ".json"
	// maxOperations is Consul's limit for a transaction.
	maxOperations = 64
)

// kinds is api.Kinds, which is asked for with every key.
var kinds = api.Kinds()

// Store reads and writes objects. It is safe for concurrent use.
type Store struct {
	consul *consul.Client
	// writing lets one of this process's writers at a time try for the journal.
	writing chan struct{}
	// lastWrite is the revision of this process's newest write.
	lastWrite atomic.Uint64
}

// New does not contact Consul.
func New(c *consul.Client) *Store {
	return &Store{consul: c, writing: make(chan struct{}, 1)}
}

// Get reads one object.
func (s *Store) Get(ctx context.Context, key api.Key) (api.Object, error) {
	return s.newTx(ctx).Get(key)
}

// List reads all objects of some kinds at one instant, and fails if any is unreadable.
func (s *Store) List(ctx context.Context, wanted ...api.Kind) ([]api.Object, error) {
	pairs, _, err := s.consul.KV().List(objectsPrefix, readOptions(ctx))
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	var objects []api.Object
	for _, pair := range pairs {
		if key, ok := parseKeyPath(strings.TrimPrefix(pair.Key, objectsPrefix)); ok && slices.Contains(wanted, key.Kind) {
			o := key.Kind.New()
			if err := decode(pair.Key, pair.Value, o); err != nil {
				return nil, err
			}
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// Revision returns the number of the newest write.
func (s *Store) Revision(ctx context.Context) (uint64, error) {
	j, _, err := s.readJournal(ctx, 0)
	return j.Revision, err
}

// Signer returns the cluster's signer, making its key on first use.
func (s *Store) Signer(ctx context.Context) (*signing.Signer, error) {
	seed := make([]byte, signing.SeedSize)
	_, _ = rand.Read(seed) // never fails
	if _, _, err := s.consul.KV().CAS(&consul.KVPair{Key: signingKeyPath, Value: encode(seed)}, writeOptions(ctx)); err != nil {
		return nil, unavailable(ctx, err)
	}
	if _, err := s.newTx(ctx).read(signingKeyPath, &seed); err != nil {
		return nil, err
	}
	return signing.NewSigner(seed)
}

func keyPath(key api.Key) string {
	return string(key.Kind) + "/" + key.Namespace + "/" + key.Name
}

func objectPath(key api.Key) string { return objectsPrefix + keyPath(key) + valueSuffix }

// parseKeyPath undoes keyPath. A kind that this release does not know gives false.
func parseKeyPath(path string) (api.Key, bool) {
	key, ok := parseAnyKeyPath(path)
	return key, ok && slices.Contains(kinds, key.Kind)
}

// parseAnyKeyPath also takes a kind that a later release has added.
func parseAnyKeyPath(path string) (api.Key, bool) {
	parts := strings.Split(strings.TrimSuffix(path, valueSuffix), "/")
	if len(parts) != 3 {
		return api.Key{}, false
	}
	return api.Key{Kind: api.Kind(parts[0]), Namespace: parts[1], Name: parts[2]}, true
}

type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

func encode(value any) []byte {
	data, err := json.Marshal(envelope[any]{formatVersion, value})
	if err != nil {
		panic(err) // only plain data is stored
	}
	return data
}

// envelopeStart is how encode begins every value.
var envelopeStart = fmt.Appendf(nil, `{"format":%d,"value":`, formatVersion)

func decode(path string, data []byte, value any) error {
	defer migrate(value)
	// What encode wrote is parsed only once. Anything else takes the long way, which names the fault.
	if rest, ok := bytes.CutPrefix(data, envelopeStart); ok {
		if inner, ok := bytes.CutSuffix(rest, []byte("}")); ok && json.Unmarshal(inner, value) == nil {
			return nil
		}
	}
	var stored envelope[json.RawMessage]
	err := json.Unmarshal(data, &stored)
	if err == nil && stored.Format != formatVersion {
		return fmt.Errorf("the Consul key %s has format %d, but this Bivy reads format %d: upgrade Bivy", path, stored.Format, formatVersion)
	}
	if err == nil {
		err = json.Unmarshal(stored.Value, value)
	}
	if err != nil {
		return fmt.Errorf("the Consul key %s is damaged: %w", path, err)
	}
	return nil
}

// readMany returns those of the paths that exist.
func (s *Store) readMany(ctx context.Context, paths []string) (consul.KVPairs, error) {
	var pairs consul.KVPairs
	for chunk := range slices.Chunk(paths, maxOperations) {
		ops := make(consul.KVTxnOps, len(chunk))
		for i, path := range chunk {
			// Unlike a get, this does not fail the transaction when the key is missing.
			ops[i] = &consul.KVTxnOp{Verb: consul.KVGetTree, Key: path}
		}
		ok, reply, _, err := s.consul.KV().Txn(ops, readOptions(ctx))
		if err != nil {
			return nil, unavailable(ctx, err)
		}
		if !ok {
			return nil, refused(reply)
		}
		pairs = append(pairs, reply.Results...)
	}
	return pairs, nil
}

func readOptions(ctx context.Context) *consul.QueryOptions {
	return (&consul.QueryOptions{RequireConsistent: true}).WithContext(ctx)
}

func writeOptions(ctx context.Context) *consul.WriteOptions {
	return (&consul.WriteOptions{}).WithContext(ctx)
}

func unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return api.Errorf(api.ErrorUnavailable, "Consul: %v", err)
}

func refused(reply *consul.KVTxnResponse) error {
	var causes []string
	for _, e := range reply.Errors {
		causes = append(causes, e.What)
	}
	return api.Errorf(api.ErrorInternal, "Consul refused the transaction: %s", strings.Join(slices.Compact(causes), "; "))
}

// lostRace reports whether a transaction failed only because the key of its last operation, a check of an index, had changed.
// Consul gives an operation's failure as text alone.
func lostRace(ops consul.KVTxnOps, reply *consul.KVTxnResponse) bool {
	return len(reply.Errors) == 1 && reply.Errors[0].OpIndex == len(ops)-1 && strings.Contains(reply.Errors[0].What, "index")
}
