package command

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/changeset"
)

var buildLogsCommand = command{
	name:     "package logs",
	synopsis: "Show a package's build log",
	usage:    "NAME",
	details:  "With -f, follows the build to its end, and exits 1 if it fails.",
	example:  "bivy pkg logs -f shop",
	setup: func(f *flagSet) runFunc {
		follow, asJSON := f.Bool("f", false, "Follow the build until it ends."), f.json()
		return func(ctx context.Context, x *execution) error {
			if *follow && *asJSON {
				return usagef("-f cannot be combined with -json")
			}
			if *follow {
				return x.deployer().FollowBuild(ctx, x.args[0])
			}
			p, err := x.client.Packages().Get(ctx, x.args[0])
			if err != nil {
				return err
			}
			return show(x, &p.Status, nil, *asJSON, func(status *api.PackageStatus) {
				x.deployer().PrintBuildLog(status)
				x.Notef("%s", describeBuild(status))
			})
		}
	},
}

var rebuildCommand = command{
	name:     "package rebuild",
	synopsis: "Build a package again",
	usage:    "NAME",
	details:  "Its functions move to the new build if that succeeds, and keep the old one if not.",
	example:  "bivy pkg rebuild shop",
	setup: func(f *flagSet) runFunc {
		detach := f.Bool("detach", false, "Return without waiting for the build.")
		return func(ctx context.Context, x *execution) error {
			p, err := x.client.RebuildPackage(ctx, x.args[0])
			if err != nil || *detach {
				return err
			}
			return x.deployer().Settle(ctx, []api.Object{p}, changeset.Set{{{Before: p, After: p}}})
		}
	},
}

func describeBuild(status *api.PackageStatus) string {
	switch status.Build {
	case api.BuildNone:
		return "The package has code that is ready to run, so nothing is built."
	case api.BuildFailed:
		return "The last build failed: " + status.BuildError
	case api.BuildSucceeded:
		return "The last build succeeded."
	}
	return "The build is " + string(status.Build) + "."
}
