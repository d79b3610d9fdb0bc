package command

import (
	"context"
)

var destroyCommand = command{
	name:     "destroy",
	synopsis: "Delete what specs name",
	usage:    "[PATH...]",
	details:  "Deletes nothing if something outside the specs still uses one of their objects, or another named project has one.\n\n" + pathDetails,
	example:  "bivy destroy ./shop",
	setup: func(f *flagSet) runFunc {
		specs, detach := specFlags(f), f.Bool("detach", false, "Return without waiting for the routers to drop the routes.")
		return func(ctx context.Context, x *execution) error {
			return x.deployer().Destroy(ctx, specs(x), *detach)
		}
	},
}
