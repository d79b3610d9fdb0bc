package command

import (
	"context"

	"github.com/bivyfn/bivy/internal/version"
)

var versionCommand = command{
	name:     "version",
	synopsis: "Print Bivy's version",
	example:  "bivy version",
	offline:  true,
	setup: func(f *flagSet) runFunc {
		asJSON := f.json()
		return func(_ context.Context, x *execution) error {
			if *asJSON {
				return x.printJSON(map[string]string{"version": version.String()})
			}
			x.printf("Bivy %s", version.String())
			return nil
		}
	},
}
