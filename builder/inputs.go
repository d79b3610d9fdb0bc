package builder

import (
	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/jobspecs"
)

// hostOf is nil for an environment that is gone.
func hostOf(env *api.Environment, p jobspecs.Platform) *release.BuildHost {
	if env == nil {
		return nil
	}
	r := jobspecs.BuildRuntime(&env.Spec, p)
	return &release.BuildHost{Driver: r.Driver, Image: r.Image, Machine: jobspecs.Machine(&env.Spec, p)}
}

func environmentOf(pkg *api.Package) api.Key { return pkg.References()[0] }

func needsBuild(pkg *api.Package) bool {
	return pkg != nil && (pkg.Status.Build == api.BuildPending || pkg.Status.Build == api.BuildRunning)
}
