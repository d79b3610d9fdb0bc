package apiserver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/store"
)

// maxPuts is how many literals are stored at once, so that they share the wait for the disk or for S3.
const maxPuts = 8

// literals gathers those of one request's inline archives that storage lacks.
type literals struct {
	tempDir string
	// scratch serves every check, since making a file costs more than checking a literal.
	scratch *os.File
	checked map[api.Checksum]literal
}

type literal struct {
	owner api.Key
	data  []byte
}

// add verifies a literal, and refuses one that a worker could not unpack.
func (l *literals) add(ctx context.Context, owner api.Key, a *api.Archive) (err error) {
	digest := sha256.Sum256(a.Literal)
	if err := archive.CompareSums(a.Checksum, digest[:]); err != nil {
		return err
	}
	if _, done := l.checked[a.Checksum]; done {
		return nil
	}
	if l.scratch == nil {
		if l.scratch, err = os.CreateTemp(l.tempDir, "archive-"); err != nil {
			return err
		}
		l.checked = map[api.Checksum]literal{}
	}
	_, err = l.scratch.WriteAt(a.Literal, 0)
	if err = errors.Join(err, l.scratch.Truncate(int64(len(a.Literal)))); err != nil {
		return err
	}
	if err := archive.Check(ctx, l.scratch.Name()); err != nil {
		return err
	}
	l.checked[a.Checksum] = literal{owner, a.Literal}
	return nil
}

func (l *literals) put(ctx context.Context, storage archive.Storage) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxPuts)
	for sum, one := range l.checked {
		group.Go(func() error {
			if err := storage.Put(ctx, sum.Sum, bytes.NewReader(one.data)); err != nil {
				return store.Blame(one.owner, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (l *literals) close() {
	if l.scratch != nil {
		_ = errors.Join(l.scratch.Close(), os.Remove(l.scratch.Name())) // only a temporary file is at stake
	}
}
