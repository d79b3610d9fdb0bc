package changeset

import (
	"context"
	"slices"

	"github.com/bivyfn/bivy/api"
)

// batches cuts the set into atomic writes. It divides a group only when that is too long for one.
func (c Set) batches() []Set {
	var batches []Set
	room := 0
	for _, group := range c {
		for part := range slices.Chunk(group, api.MaxBatch) {
			if len(part) > room {
				batches, room = append(batches, nil), api.MaxBatch
			}
			batches[len(batches)-1] = append(batches[len(batches)-1], part)
			room -= len(part)
		}
	}
	return batches
}

// halves divides a set of two steps or more, between groups if it has several.
func (c Set) halves() (first, second Set) {
	if len(c) > 1 {
		return c[:len(c)/2], c[len(c)/2:]
	}
	middle := len(c[0]) / 2
	return Set{c[0][:middle]}, Set{c[0][middle:]}
}

// Write applies the set in order, and calls done for each step that has been made.
func (c Set) Write(ctx context.Context, apply func(context.Context, ...api.Change) error, done func(Step)) error {
	return writeBatches(ctx, apply, c.batches(), done)
}

// writeBatches writes in order, and halves a batch that is too large for the server.
func writeBatches(ctx context.Context, apply func(context.Context, ...api.Change) error, batches []Set, done func(Step)) error {
	for _, batch := range batches {
		var err error
		changes := batch.Changes()
		if len(changes) > 0 {
			err = apply(ctx, changes...)
		}
		if api.HasCode(err, api.ErrorSizeLimitExceeded) && len(changes) > 1 {
			first, second := batch.halves()
			err = writeBatches(ctx, apply, []Set{first, second}, done)
		} else if err == nil {
			for _, s := range batch.Steps() {
				done(s)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
