package command

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/jobspecs"
)

const pathDetails = "PATH is a *.bivy.hcl file or a folder of them. The default is the working folder."

var applyCommand = command{
	name:     "apply",
	synopsis: "Deploy specs and wait until they answer",
	usage:    "[PATH...]",
	details: "Checks everything before it writes anything, then waits until each function has loaded " +
		"and each route is live. An unchanged spec changes nothing.\n\n" + pathDetails,
	example: "bivy apply -prune -var stage=prod ./shop",
	setup: func(f *flagSet) runFunc {
		specs, prune, detach := specFlags(f), pruneFlag(f), detachFlag(f)
		return func(ctx context.Context, x *execution) error {
			_, err := x.apply(ctx, applyOptions{specs: specs(x), prune: *prune, detach: *detach})
			return err
		}
	},
}

func pruneFlag(f *flagSet) *bool {
	return f.Bool("prune", false, "Also delete what this project applied before and no longer names.")
}

func detachFlag(f *flagSet) *bool {
	return f.Bool("detach", false, "Return once everything is stored, without waiting for code to load.")
}

type applyOptions struct {
	specs         jobspecs.Options
	prune, detach bool
}

// applyPaths does what `bivy apply PATH...` does, with a given client. See apply for the result.
func applyPaths(ctx context.Context, ui *console, client *api.Client, paths []string) (*jobspecs.Project, error) {
	x := &execution{console: ui, client: client}
	return x.apply(ctx, applyOptions{specs: jobspecs.Options{Paths: paths, Namespace: client.Namespace()}})
}

// apply returns the project whenever the specs could be read, even with an error.
func (x *execution) apply(ctx context.Context, options applyOptions) (*jobspecs.Project, error) {
	project, err := jobspecs.Load(options.specs)
	if err != nil {
		return project, err
	}
	var code packer
	defer code.close()
	set, err := planProject(ctx, x.client, project, &code, options.prune)
	if err != nil {
		return project, err
	}
	// Old versions need a pruned environment until their successors are live.
	first, last := set.splitEnvironmentDeletions()
	if len(last) > 0 {
		err = x.check(ctx, set)
	}
	if err == nil {
		err = x.commit(ctx, first, &code)
	}
	if err != nil {
		return project, explain(project, err)
	}
	for _, s := range set.steps() {
		if former := s.formerProject(project.Name); former != "" {
			x.colourf(yellow, "Took over %s from project %q", s.key(), former)
		}
	}
	if len(set) == 0 {
		x.printf("No changes.")
	} else {
		x.printf("Project %q: %s.", project.Name, set.summary("created", "updated", "deleted"))
	}
	if !options.detach {
		if err := x.settle(ctx, project.Objects, set); err != nil {
			return project, err
		}
	}
	return project, x.commit(ctx, last, &packer{})
}
