package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestApplyShowsABuildOnlyWhenItRuns(t *testing.T) {
	c := harness.Shared(t)
	dir := deploy(t, c, scripted("replayed", "10m", "echo compiling", "one"))
	harness.WriteFiles(t, dir, files{"project.bivy.hcl": `project { name = "replayed" }`})
	adopted := c.MustRun(t, "apply", dir).Stdout
	require.Contains(t, adopted, `Updated package "replayed"`)
	require.NotRegexp(t, "Building|compiling|Built", adopted)
	require.Regexp(t, "(?s)Building.*compiling.*Built", c.MustRun(t, "package", "rebuild", "replayed").Stdout)
}
