package deploy

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/changeset"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/jobspecs"
)

// Destroy deletes what the specs name.
func (d *Deployer) Destroy(ctx context.Context, options jobspecs.Options, detach bool) error {
	options.IgnoreCode = true
	project, err := jobspecs.Load(options)
	if err != nil {
		return err
	}
	current, err := readCurrent(ctx, d.client, project.Objects)
	if err != nil {
		return err
	}
	if o := firstForeign(project, current, nil); o != nil {
		return api.Errorf(api.ErrorInvalidArgument, "%s belongs to project %q, so nothing was deleted. "+
			"Take it out of these specs or, to delete it all the same, give -project %s", api.KeyOf(o), o.Meta().Project, console.ShellWord(o.Meta().Project))
	}
	var unwanted []api.Object
	for _, o := range project.Objects {
		if found := current[api.KeyOf(o)]; found != nil {
			unwanted = append(unwanted, found)
		}
	}
	if len(unwanted) == 0 {
		d.Printf("Nothing to delete.")
		return nil
	}
	set := changeset.New(nil, unwanted, nil)
	if err := d.Commit(ctx, set, &Packer{}); err != nil {
		return explain(project, err)
	}
	for _, s := range set.Steps() {
		if former := s.FormerProject(project.Name); former != "" {
			d.Colourf(console.Yellow, "Project %q had last applied %s", former, s.Key())
		}
	}
	if detach {
		return nil
	}
	return d.client.Sync(ctx)
}
