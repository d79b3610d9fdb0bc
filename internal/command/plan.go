package command

import (
	"context"
)

var planCommand = command{
	name:     "plan",
	synopsis: "Show what apply would change",
	usage:    "[PATH...]",
	details: "Marks each object and setting with + (new), ~ (changed) or - (removed). " +
		"Exits 0 for no changes, 1 for changes and 255 for an error.\n\n" + pathDetails,
	example:     "bivy plan -prune ./shop",
	failureCode: 255,
	setup: func(f *flagSet) runFunc {
		specs, options, asJSON := specFlags(f), planFlags(f), f.json()
		return func(ctx context.Context, x *execution) error {
			changes, err := x.deployer().Plan(ctx, specs(x), options(), *asJSON)
			if err == nil && changes {
				return exitCode(1)
			}
			return err
		}
	},
}
