package api

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValidateNamesTheFieldAtFault(t *testing.T) {
	m := Metadata{Name: "x"}
	env := func(s EnvironmentSpec) Object { return &Environment{m, s} }
	pkg := func(s PackageSpec) Object { s.Environment = "e"; return &Package{Metadata: m, Spec: s} }
	fn := func(s FunctionSpec) Object { s.Package = "p"; return &Function{Metadata: m, Spec: s} }
	target := func(r FunctionReference) Object { return &Route{m, RouteSpec{Path: "/", Function: r}} }
	code := LiteralArchive([]byte("x"))
	command := []string{"run"}
	for name, c := range map[string]struct {
		object Object
		field  string
	}{
		"built-in":           {env(EnvironmentSpec{Language: "go"}), ""},
		"custom":             {env(EnvironmentSpec{Runtime: Runtime{Command: command}}), ""},
		"no runtime":         {env(EnvironmentSpec{}), "language"},
		"two runtimes":       {env(EnvironmentSpec{Language: "go", Runtime: Runtime{Command: command}}), "runtime.command"},
		"image under exec":   {env(EnvironmentSpec{Language: "go", Runtime: Runtime{Driver: "exec", Image: "i"}}), "runtime.image"},
		"shared fixed port":  {env(EnvironmentSpec{FunctionsPerAllocation: 2, Runtime: Runtime{Command: command, Port: 1}}), "runtime.port"},
		"negative pool":      {env(EnvironmentSpec{Language: "go", PoolSize: new(-1)}), "pool_size"},
		"relative volume":    {env(EnvironmentSpec{Language: "go", Volumes: []Volume{{Name: "v", Source: "s", Destination: "d"}}}), "volumes"},
		"slash in name":      {&Environment{Metadata{Name: "a/b"}, EnvironmentSpec{Language: "go"}}, "name"},
		"wildcard namespace": {&Environment{Metadata{Name: "a", Namespace: "*"}, EnvironmentSpec{Language: "go"}}, "namespace"},
		"literal":            {pkg(PackageSpec{Deployment: &code}), ""},
		"upload":             {pkg(PackageSpec{Source: new(UploadedArchive(code.Checksum))}), ""},
		"no archive":         {pkg(PackageSpec{}), "source"},
		"nothing to build":   {pkg(PackageSpec{Deployment: &code, BuildCommand: "make"}), "build_command"},
		"wrong checksum":     {pkg(PackageSpec{Source: &Archive{Type: ArchiveLiteral, Checksum: code.Checksum}}), "source.checksum"},
		"large literal":      {pkg(PackageSpec{Source: new(LiteralArchive(make([]byte, MaxLiteralSize+1)))}), "source"},
		"file URL":           {pkg(PackageSpec{Source: &Archive{Type: ArchiveURL, URL: "file:///a", Checksum: code.Checksum}}), "source"},
		"max follows min":    {fn(FunctionSpec{Scaling: Scaling{Min: 20}}), ""},
		"max below min":      {fn(FunctionSpec{Scaling: Scaling{Min: 3, Max: 2}}), "scaling.max"},
		"negative timeout":   {fn(FunctionSpec{Timeout: -1}), "timeout"},
		"variable name":      {fn(FunctionSpec{Env: map[string]string{"A=B": ""}}), "env"},
		"large variables":    {fn(FunctionSpec{Env: map[string]string{"A": strings.Repeat("x", 9000)}}), "env"},
		"control character":  {fn(FunctionSpec{Entrypoint: "a\nb"}), "entrypoint"},
		"parameters":         {normalRoute("/a/{id}/*rest", ""), ""},
		"relative path":      {normalRoute("a", ""), "path"},
		"early wildcard":     {normalRoute("/*rest/a", ""), "path"},
		"repeated parameter": {normalRoute("/:id/:ID", ""), "path"},
		"dot segment":        {normalRoute("/a/../b", ""), "path"},
		"host with port":     {normalRoute("/", "a:80"), "host"},
		"wildcard method":    {normalRoute("/", "", "*"), "methods"},
		"no target":          {target(FunctionReference{}), "function"},
		"zero weights":       {target(FunctionReference{Split: []FunctionShare{{Name: "f"}}}), "function.split"},
	} {
		t.Run(name, func(t *testing.T) {
			c.object.SetDefaults()
			err := c.object.Validate()
			if c.field == "" {
				require.NoError(t, err)
				return
			}
			var fields FieldErrors
			require.ErrorAs(t, err, &fields)
			require.Len(t, fields, 1)
			require.Equal(t, c.field, fields[0].Field)
		})
	}
}

func TestAVariableNameIsToldTheRuleThatItBreaks(t *testing.T) {
	for _, spec := range []FunctionSpec{{Env: map[string]string{"1A": "b"}}, {Secrets: map[string]SecretRef{"1A": "a#b"}}} {
		f := &Function{Metadata: Metadata{Name: "f"}, Spec: spec}
		f.SetDefaults()
		require.ErrorContains(t, f.Validate(), "do not start with a digit")
	}
}
