package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// maxTransactionSize leaves room below Consul's 512 KiB for the JSON around the values.
	maxTransactionSize = 490 << 10
	// contentionLimit is how long a write keeps trying against other processes' writes.
	contentionLimit = 30 * time.Second
)

var (
	// contention does not grow, or a writer that has lost a few times would keep losing to newer ones.
	contention = blocking.Backoff{First: 5 * time.Millisecond, Max: 5 * time.Millisecond}
	errBusy    = api.Errorf(api.ErrorTooManyRequests, "other writers kept the store busy for %s", contentionLimit)
)

// Tx reads the store and gathers writes. If they commit, nothing else was
// written since the first read.
type Tx struct {
	ctx   context.Context
	store *Store
	// values holds what was read or written, by path. Nil stands for a missing key.
	values  map[string][]byte
	written map[string]bool
	// userChanges holds the users that this transaction added (true) or removed.
	userChanges map[api.Key]map[api.Key]bool
	// dryRun is set when nothing will commit.
	dryRun       bool
	journal      journal
	journalIndex uint64
}

func (s *Store) newTx(ctx context.Context) *Tx {
	return &Tx{ctx: ctx, store: s, values: map[string][]byte{}, written: map[string]bool{}, userChanges: map[api.Key]map[api.Key]bool{}}
}

// begin reads the journal, and with it the paths that the caller expects to need.
func (s *Store) begin(ctx context.Context, expected []string) (*Tx, error) {
	tx := s.newTx(ctx)
	err := tx.prefetch(append([]string{journalPath}, expected...))
	if err == nil {
		_, err = tx.read(journalPath, &tx.journal)
	}
	return tx, err
}

// prefetch reads, in few requests, those of the paths that are not known yet. It reuses the slice.
func (tx *Tx) prefetch(paths []string) error {
	paths = slices.DeleteFunc(paths, func(path string) bool { _, known := tx.values[path]; return known })
	pairs, err := tx.store.readMany(tx.ctx, paths)
	if err != nil {
		return err
	}
	for _, path := range paths {
		tx.values[path] = nil
	}
	for _, pair := range pairs {
		tx.values[pair.Key] = pair.Value
		if pair.Key == journalPath {
			tx.journalIndex = pair.ModifyIndex
		}
	}
	return nil
}

// update runs work until its writes commit, and returns the revision that holds them.
func (s *Store) update(ctx context.Context, expected []string, work func(*Tx) error) (revision uint64, err error) {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	deadline := time.Now().Add(contentionLimit)
	err = contention.Do(ctx, func() (err error) {
		if revision, err = s.attempt(ctx, expected, work); errors.Is(err, errBusy) && time.Now().Before(deadline) {
			return err
		}
		return blocking.Permanent(err)
	}, nil)
	if errors.Is(err, errBusy) {
		return 0, cmp.Or(ctx.Err(), err)
	}
	return revision, err
}

// attempt fails with errBusy if another process wrote first.
func (s *Store) attempt(ctx context.Context, expected []string, work func(*Tx) error) (uint64, error) {
	tx, err := s.begin(ctx, expected)
	if err == nil && tx.journal.Restoring {
		err = errRestoring
	}
	if err == nil {
		err = work(tx)
	}
	if err != nil {
		return 0, err
	}
	if len(tx.written) == 0 {
		return tx.journal.Revision, nil
	}
	return tx.revision(), tx.commit()
}

// revision is the one that the transaction will have.
func (tx *Tx) revision() uint64 { return tx.journal.Revision + 1 }

func (tx *Tx) commit() error {
	var ops consul.KVTxnOps
	var changed []string
	for _, path := range slices.Sorted(maps.Keys(tx.written)) {
		op := &consul.KVTxnOp{Verb: consul.KVSet, Key: path, Value: tx.values[path]}
		if op.Value == nil {
			op.Verb = consul.KVDelete
		}
		ops = append(ops, op)
		if key, ok := strings.CutPrefix(path, objectsPrefix); ok {
			changed = append(changed, strings.TrimSuffix(key, valueSuffix))
		}
	}
	ops = append(ops, &consul.KVTxnOp{Verb: consul.KVCAS, Key: journalPath, Index: tx.journalIndex, Value: encode(tx.journal.next(changed))})
	size := 0
	for _, op := range ops {
		size += operationSize(op.Key, op.Value)
	}
	if len(ops) > maxOperations || size > maxTransactionSize {
		return api.Errorf(api.ErrorSizeLimitExceeded, "the write needs %d operations and %d KiB, but one Consul transaction takes %d and %d KiB",
			len(ops), size>>10, maxOperations, maxTransactionSize>>10)
	}
	ok, reply, _, err := tx.store.consul.KV().Txn(ops, readOptions(tx.ctx))
	switch {
	case err != nil:
		return unavailable(tx.ctx, err)
	case ok:
		tx.store.lastWrite.Store(tx.revision())
		return nil
	case lostRace(ops, reply):
		return errBusy
	}
	return refused(reply)
}

func (tx *Tx) read(path string, value any) (found bool, err error) {
	data, known := tx.values[path]
	if !known {
		pair, _, err := tx.store.consul.KV().Get(path, readOptions(tx.ctx))
		if err != nil {
			return false, unavailable(tx.ctx, err)
		}
		if pair != nil {
			data = pair.Value
		}
		tx.values[path] = data
	}
	if data == nil {
		return false, nil
	}
	return true, decode(path, data, value)
}

func (tx *Tx) write(path string, value any) {
	tx.values[path], tx.written[path] = encode(value), true
}

func (tx *Tx) remove(path string) {
	tx.values[path], tx.written[path] = nil, true
}

// find returns a fresh copy of a stored object, or nil.
func (tx *Tx) find(key api.Key) (api.Object, error) {
	if err := key.Validate(); err != nil {
		return nil, err
	}
	o := key.Kind.New()
	if found, err := tx.read(objectPath(key), o); !found || err != nil {
		return nil, err
	}
	return o, nil
}

// findWithReferences returns those of the objects that exist. For several, it
// also reads what they refer to, which an edit would ask for one by one.
func (tx *Tx) findWithReferences(keys []api.Key) ([]api.Object, error) {
	var objects []api.Object
	paths := map[string]bool{}
	for _, key := range keys {
		o, err := tx.find(key)
		if err != nil {
			return nil, err
		}
		if o != nil {
			objects = append(objects, o)
		}
		for _, used := range references(o) {
			paths[objectPath(used)] = true
		}
	}
	if len(objects) < 2 {
		return objects, nil
	}
	return objects, tx.prefetch(slices.Collect(maps.Keys(paths)))
}

// Get returns a fresh copy of an object, which may be a built-in environment.
func (tx *Tx) Get(key api.Key) (api.Object, error) {
	o, err := tx.find(key)
	if o == nil && err == nil {
		if o = builtin(key); o == nil {
			return nil, notFound(key)
		}
	}
	return o, err
}

func builtin(key api.Key) api.Object {
	if key.Kind == api.KindEnvironment {
		if e := api.BuiltinEnvironment(key.Namespace, key.Name); e != nil {
			return e
		}
	}
	return nil
}

func notFound(key api.Key) error { return api.Errorf(api.ErrorNotFound, "%s", key) }

// UpdateStatus lets edit change the status of up to api.MaxBatch objects, in one
// transaction. Missing objects are passed over, and edit may run more than once.
func (s *Store) UpdateStatus(ctx context.Context, keys []api.Key, edit func(tx *Tx, o api.Object) (changed bool, err error)) (revision uint64, err error) {
	expected := make([]string, len(keys))
	for i, key := range keys {
		expected[i] = objectPath(key)
	}
	return s.update(ctx, expected, func(tx *Tx) error {
		objects, err := tx.findWithReferences(keys)
		if err != nil {
			return err
		}
		for _, o := range objects {
			key, before := api.KeyOf(o), o.References()
			changed, err := edit(tx, o)
			if err != nil {
				return err
			}
			if changed {
				tx.write(objectPath(key), o)
				tx.moveReferences(key, before, o.References())
			}
		}
		return nil
	})
}
