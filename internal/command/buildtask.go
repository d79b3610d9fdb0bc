package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bivyfn/bivy/builder"
	"github.com/bivyfn/bivy/internal/confine"
	"github.com/bivyfn/bivy/internal/language"
	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/runtimes/registry"
	"github.com/bivyfn/bivy/internal/server"
)

var buildTaskCommand = command{
	name:     nomadjob.BuildCommand,
	synopsis: "Build a package inside an allocation",
	details:  "The jobs that Bivy registers run this. It is of no use outside them.",
	example:  "bivy " + nomadjob.BuildCommand,
	offline:  true,
	hidden:   true,
	setup: func(*flagSet) runFunc {
		return func(ctx context.Context, x *execution) error {
			x.orderly.Store(true)
			if err := confine.Enter(); err != nil {
				return fmt.Errorf("preparing the task: %w", err)
			}
			return builder.RunTask(ctx)
		}
	},
}

var toolSetting = regexp.MustCompile(`^(` + strings.Join(language.Collect(func(l language.Language) []string { return []string{l.Build.Settings} }), "|") + `)$`)

// useOwnBuildSettings makes builds under bivy dev fetch and cache as the user's own tools do.
func useOwnBuildSettings(ctx context.Context, config *server.Config) {
	env := registry.UserCaches(ctx)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value != "" && toolSetting.MatchString(name) {
			env[name] = value
		}
	}
	maps.Copy(env, config.Builds.Env)
	config.Builds.Env = env
	config.Builds.CacheDir = cmp.Or(config.Builds.CacheDir, filepath.Join(config.DataDir, "build-cache"))
}
