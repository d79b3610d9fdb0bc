package store

import (
	"context"
	"encoding/base64"
	"strings"
	"time"

	"github.com/google/uuid"
	consul "github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
)

// A restore takes many transactions. It marks the journal first, and while the
// mark stands, mirrors show no objects and other writes are refused. So the
// objects appear all at once or never, and a later restore may wipe what an
// interrupted one left.

const (
	restoreWriters = 4
	undoTimeout    = 10 * time.Second
)

var (
	errRestoring       = api.Errorf(api.ErrorUnavailable, "a snapshot is being restored; if that was interrupted, run `bivy snapshot restore` again")
	errConcurrentWrite = api.Errorf(api.ErrorConflict, "another restore or write came in between")
)

// CheckEmpty returns the error that Restore would for a store that is in use.
func (s *Store) CheckEmpty(ctx context.Context) error {
	_, _, err := s.emptyJournal(ctx)
	return err
}

// emptyJournal returns the journal of a store with no objects in use, and its index for a check-and-set.
func (s *Store) emptyJournal(ctx context.Context) (journal, uint64, error) {
	tx, err := s.begin(ctx, nil)
	if err != nil || tx.journal.Restoring {
		return tx.journal, tx.journalIndex, err
	}
	paths, _, err := s.consul.KV().Keys(objectsPrefix, "", readOptions(ctx))
	if err != nil {
		return journal{}, 0, unavailable(ctx, err)
	}
	if len(paths) == 0 {
		return tx.journal, tx.journalIndex, nil
	}
	names := listSome(paths, func(path string) string {
		if key, ok := parseKeyPath(strings.TrimPrefix(path, objectsPrefix)); ok {
			return key.String()
		}
		return path
	})
	return journal{}, 0, api.Errorf(api.ErrorInUse, "a snapshot is restored only into a cluster with no objects, and this one has %s", names)
}

// Restore fills an empty store, and returns the revision at which the objects appear.
func (s *Store) Restore(ctx context.Context, plan *Restoration) (uint64, error) {
	j, index, err := s.emptyJournal(ctx)
	if err != nil {
		return 0, err
	}
	// Left half done, this would mark the journal with nobody to unmark it.
	marking, done := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer done()
	if index, err = s.replaceJournal(marking, index, journal{Revision: j.Revision + 1, Restoring: true}, wipe()); err != nil {
		return 0, err
	}
	revision := max(j.Revision+1, plan.revision) + 1
	if err = s.stage(ctx, index, plan.values); err == nil {
		_, err = s.replaceJournal(ctx, index, journal{Revision: revision}, nil)
	}
	if err != nil {
		undoing, done := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
		defer done()
		_, _ = s.replaceJournal(undoing, index, journal{Revision: j.Revision + 2}, wipe()) // else the next restore does it
		return 0, err
	}
	return revision, nil
}

func wipe() (ops consul.KVTxnOps) {
	for _, prefix := range []string{objectsPrefix, usersPrefix, patternsPrefix} {
		ops = append(ops, &consul.KVTxnOp{Verb: consul.KVDeleteTree, Key: prefix})
	}
	return ops
}

// replaceJournal starts a new epoch, which has mirrors list everything, and returns the journal's index.
func (s *Store) replaceJournal(ctx context.Context, index uint64, j journal, with consul.KVTxnOps) (uint64, error) {
	j.Epoch = uuid.NewString()
	results, err := s.transact(ctx, append(with, &consul.KVTxnOp{Verb: consul.KVCAS, Key: journalPath, Index: index, Value: encode(j)}))
	if err != nil {
		return 0, err
	}
	return results[len(results)-1].ModifyIndex, nil
}

// stage writes values for as long as the journal stays at index.
func (s *Store) stage(ctx context.Context, index uint64, values map[string][]byte) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(restoreWriters)
	var ops consul.KVTxnOps
	size := 0
	flush := func() {
		batch := append(ops, &consul.KVTxnOp{Verb: consul.KVCheckIndex, Key: journalPath, Index: index})
		writers.Go(func() error {
			_, err := s.transact(ctx, batch)
			return err
		})
		ops, size = nil, 0
	}
	for path, value := range values {
		if len(ops) == maxOperations-1 || size+operationSize(path, value) > maxTransactionSize {
			flush()
		}
		ops = append(ops, &consul.KVTxnOp{Verb: consul.KVSet, Key: path, Value: value})
		size += operationSize(path, value)
	}
	flush()
	return writers.Wait()
}

func operationSize(path string, value []byte) int {
	return len(path) + base64.StdEncoding.EncodedLen(len(value))
}

// transact runs operations of which the last is conditional on the journal.
func (s *Store) transact(ctx context.Context, ops consul.KVTxnOps) (consul.KVPairs, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ok, reply, _, err := s.consul.KV().Txn(ops, readOptions(ctx))
	switch {
	case err != nil:
		return nil, unavailable(ctx, err)
	case ok:
		return reply.Results, nil
	case lostRace(ops, reply):
		return nil, errConcurrentWrite
	}
	return nil, refused(reply)
}

// listVisible lists all objects, or none while a restore is under way. j was read before.
func (s *Store) listVisible(ctx context.Context, j journal) (consul.KVPairs, error) {
	if j.Restoring {
		return nil, nil
	}
	pairs, _, err := s.consul.KV().List(objectsPrefix, readOptions(ctx))
	if err == nil {
		j, _, err = s.readJournal(ctx, 0)
	}
	if j.Restoring {
		return nil, err
	}
	return pairs, err
}
