package deploy

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/changeset"
)

var pastTense = map[api.Action]string{api.ActionCreate: "Created", api.ActionUpdate: "Updated", api.ActionDelete: "Deleted"}

// Commit has the server check every change, then uploads code and writes.
func (d *Deployer) Commit(ctx context.Context, set changeset.Set, code *Packer) error {
	if err := d.check(ctx, set); err != nil {
		return err
	}
	if err := code.upload(ctx, d); err != nil {
		return err
	}
	written := 0
	err := set.Write(ctx, d.client.Apply, func(s changeset.Step) {
		written++
		d.Printf("%s %s", pastTense[s.Action()], s.Key())
	})
	if err != nil && written > 0 {
		d.Notef("%d of %d changes were made. Run the command again to make the rest.", written, len(set.Steps()))
	}
	return err
}

func (d *Deployer) check(ctx context.Context, set changeset.Set) error {
	if changes := set.Changes(); len(changes) > 0 {
		return d.client.Check(ctx, changes...)
	}
	return nil
}
