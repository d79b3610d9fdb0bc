package command

import (
	"context"
	"fmt"
	"runtime"

	"github.com/bivyfn/bivy/internal/version"
)

var versionCommand = command{
	name:     "version",
	synopsis: "Print Bivy's version, and the system that it is built for",
	example:  "bivy version",
	offline:  true,
	setup: func(f *flagSet) runFunc {
		asJSON := f.json()
		return func(_ context.Context, x *execution) error {
			if *asJSON {
				return x.PrintJSON(map[string]string{"version": version.String(), "os": runtime.GOOS, "arch": runtime.GOARCH})
			}
			x.Printf("%s", versionLine())
			return nil
		}
	},
}

func versionLine() string {
	return fmt.Sprintf("Bivy %s %s/%s", version.String(), runtime.GOOS, runtime.GOARCH)
}
