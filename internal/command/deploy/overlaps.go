package deploy

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/changeset"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/jobspecs"
)

// overlaps covers the project's unchanged routes and queues too, since another namespace may have changed.
func (d *Deployer) overlaps(ctx context.Context, project *jobspecs.Project, set changeset.Set) (*api.Overlaps, error) {
	var changes []api.Change
	add := func(action api.Action, o api.Object) {
		if o.CanOverlap() {
			changes = append(changes, api.Change{Action: action, Object: o})
		}
	}
	for _, o := range project.Objects {
		add(api.ActionUpdate, o)
	}
	for _, change := range set.Changes() {
		if change.Action == api.ActionDelete {
			add(change.Action, change.Object)
		}
	}
	if len(changes) == 0 {
		return &api.Overlaps{}, nil
	}
	found, err := d.client.Overlaps(ctx, changes...)
	// An older server cannot tell, and a token that may only read can still learn that nothing would change.
	if api.HasCode(err, api.ErrorNotFound) || api.HasCode(err, api.ErrorNotAuthorized) {
		return &api.Overlaps{}, nil
	}
	return found, err
}

func (d *Deployer) printOverlaps(overlaps *api.Overlaps) {
	for _, o := range overlaps.Items {
		d.Colourf(console.Yellow, "Overlap: %s %s.", o.Object, o)
	}
	if overlaps.More {
		d.Colourf(console.Yellow, "There are more overlaps than these %d.", len(overlaps.Items))
	}
}
