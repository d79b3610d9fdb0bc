package builder

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/jobspecs"
)

func TestABuildIsNotUsedOnAnotherArchitecture(t *testing.T) {
	env := api.BuiltinEnvironment("team", "go")
	on := func(arch string) jobspecs.Platform {
		return jobspecs.Platform{Driver: "docker", System: "linux", Arch: arch}
	}
	pkg := &api.Package{Spec: api.PackageSpec{Source: new(api.LiteralArchive([]byte("package fn")))}}
	pkg.Status = api.PackageStatus{Build: api.BuildSucceeded, BuildInputs: release.BuildInputs(pkg, env, hostOf(env, on("amd64")))}
	require.False(t, release.BuildOutdated(pkg, env, hostOf(env, on("amd64"))))
	require.True(t, release.BuildOutdated(pkg, env, hostOf(env, on("arm64"))), "the servers have moved")
	env.Spec.Constraints = []api.Constraint{{Attribute: "${attr.cpu.arch}", Operator: "=", Value: "arm64"}}
	require.True(t, release.BuildOutdated(pkg, env, hostOf(env, on("amd64"))), "the environment has moved")
}
