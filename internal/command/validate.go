package command

import (
	"context"

	"github.com/bivyfn/bivy/jobspecs"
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
			project, err := jobspecs.Load(specs(x))
			if err != nil {
				return err
			}
			var code packer
			defer code.close()
			if err := packProject(ctx, project, &code); err != nil {
				return err
			}
			for _, key := range project.External {
				x.colourf(yellow, "The specs do not define %s, so it must exist on the server.", key)
			}
			x.colourf(green, "Project %q is valid: %s.", project.Name, count(len(project.Objects), "object"))
			return nil
		}
	},
}
