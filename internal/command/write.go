package command

import (
	"context"

	"github.com/bivyfn/bivy/api"
)

var pastTense = map[api.Action]string{api.ActionCreate: "Created", api.ActionUpdate: "Updated", api.ActionDelete: "Deleted"}

// commit has the server check every change, then uploads code and writes.
func (x *execution) commit(ctx context.Context, set changeset, code *packer) error {
	if err := x.check(ctx, set); err != nil {
		return err
	}
	if err := code.upload(ctx, x); err != nil {
		return err
	}
	written := 0
	err := writeBatches(ctx, x.client.Apply, set.batches(), func(s step) {
		written++
		x.printf("%s %s", pastTense[s.action()], s.key())
	})
	if err != nil && written > 0 {
		x.notef("%d of %d changes were made. Run the command again to make the rest.", written, len(set.steps()))
	}
	return err
}

func (x *execution) check(ctx context.Context, set changeset) error {
	if changes := set.changes(); len(changes) > 0 {
		return x.client.Check(ctx, changes...)
	}
	return nil
}

// writeBatches writes in order, and halves a batch that is too large for the server.
func writeBatches(ctx context.Context, apply func(context.Context, ...api.Change) error, batches []changeset, done func(step)) error {
	for _, batch := range batches {
		var err error
		changes := batch.changes()
		if len(changes) > 0 {
			err = apply(ctx, changes...)
		}
		if api.HasCode(err, api.ErrorSizeLimitExceeded) && len(changes) > 1 {
			first, second := batch.halves()
			err = writeBatches(ctx, apply, []changeset{first, second}, done)
		} else if err == nil {
			for _, s := range batch.steps() {
				done(s)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
