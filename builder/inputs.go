package builder

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/jobspecs"
)

func commandOf(pkg *api.Package, env *api.Environment) string {
	if env.Spec.Builder == nil {
		return pkg.Spec.BuildCommand
	}
	return cmp.Or(pkg.Spec.BuildCommand, env.Spec.Builder.Command)
}

// inputsOf is equal for builds that may share a result.
func inputsOf(pkg *api.Package, env *api.Environment, p jobspecs.Platform) string {
	r := jobspecs.BuildRuntime(&env.Spec, p)
	return digest(pkg.Metadata.Namespace, pkg.Spec.Source.Checksum, commandOf(pkg, env), env.Spec.Language, r.Driver, r.Image)
}

// conditionsOf is a failed build's BuildInputs. It covers every setting whose change might mend the build.
func conditionsOf(env *api.Environment) string {
	s := &env.Spec
	return digest(s.Language, s.Builder, s.Runtime.Driver, s.Runtime.Image, s.Resources.CPU, s.Resources.Memory, s.Datacenters, s.NodePool, s.Constraints)
}

func digest(values ...any) string {
	encoded, _ := json.Marshal(values) // plain data always encodes
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

func environmentOf(pkg *api.Package) api.Key { return pkg.References()[0] }

func needsBuild(pkg *api.Package) bool {
	return pkg != nil && (pkg.Status.Build == api.BuildPending || pkg.Status.Build == api.BuildRunning)
}
