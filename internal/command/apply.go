package command

import (
	"context"

	"github.com/bivyfn/bivy/internal/command/deploy"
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
		specs, options, detach := specFlags(f), planFlags(f), detachFlag(f)
		return func(ctx context.Context, x *execution) error {
			return x.deployer().Apply(ctx, specs(x), options(), *detach)
		}
	},
}

func detachFlag(f *flagSet) *bool {
	return f.Bool("detach", false, "Return once everything is stored, without waiting for code to load.")
}

// specFlags declares the flags of the commands that read specs.
func specFlags(f *flagSet) func(x *execution) jobspecs.Options {
	vars := f.pairs("var", "Set a variable, as `name=value`.")
	files := f.list("var-file", "Read variables from an HCL `file`.")
	project := f.String("project", "", "The project's `name`, in place of the one that the specs give.")
	return func(x *execution) jobspecs.Options {
		options := jobspecs.Options{Paths: x.args, Vars: vars, VarFiles: *files, Project: *project}
		if x.client != nil { // dev has none until it has started
			options.Namespace = x.client.Namespace()
		}
		return options
	}
}

func planFlags(f *flagSet) func() deploy.Options {
	prune := f.Bool("prune", false, "Also delete what these folders applied before and no longer name. "+
		"Needs the project's name, and whole folders.")
	takeFrom := f.list("take-from", "Take over the objects that the specs define from the project of this `name`.")
	return func() deploy.Options { return deploy.Options{Prune: *prune, TakeFrom: *takeFrom} }
}
