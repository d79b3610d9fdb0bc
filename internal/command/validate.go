package command

import (
	"context"
)

var validateCommand = command{
	name:     "validate",
	synopsis: "Check specs and their code files, without a server",
	usage:    "[PATH...]",
	details:  pathDetails,
	example:  "bivy validate -var-file prod.hcl ./shop",
	setup: func(f *flagSet) runFunc {
		specs := specFlags(f)
		return func(ctx context.Context, x *execution) error {
			return x.deployer().Validate(ctx, specs(x))
		}
	},
}
