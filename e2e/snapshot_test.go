package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
)

const snapshotEnvironment = `
environment "small" {
  language  = "python"
  pool_size = 1

  functions_per_allocation = "infinite"
}`

const snapshotTriggers = `
route "pinned" {
  path     = "/pinned"
  function = "greet@1"
}
route "split" {
  path  = "/split"
  split = { "greet@1" = 50, "greet@2" = 50 }
}
timer "yearly" {
  cron     = "@yearly"
  function = "greet"
}
queue "orders" {
  topic    = "orders"
  function = "greet"
}
watch "settings" {
  prefix   = "settings/"
  function = "greet"
}
package "built" {
  environment   = "small"
  source        = "built"
  build_command = "sh build.sh"
}
function "built" {
  package    = "built"
  entrypoint = "fn.main"
}
route "built" {
  path     = "/built"
  function = "built"
}`

const snapshotContents = "1 environment, 3 packages, 3 functions, 5 routes, 1 timer, 1 queue, 1 watch, 5 archives"

func addSnapshotNamespace(t *testing.T, c *harness.Cluster) {
	_, err := c.Nomad(t).Namespaces().Register(&nomad.Namespace{Name: "team"}, nil)
	require.NoError(t, err)
}

func withSnapshotSource(specs string) files {
	return files{
		"a.bivy.hcl":     specs,
		"built/fn.in":    interpreted[0].code("built"),
		"built/build.sh": `mkdir "$DEPLOY_PKG" && cp fn.in "$DEPLOY_PKG/fn.py"`,
	}
}

// fillForSnapshot makes what testdata/v1.snap holds too.
func fillForSnapshot(t *testing.T, c *harness.Cluster) {
	python, specs := interpreted[0], snapshotEnvironment+spec("greet", "small", "fn.py", "")
	dir := harness.Project(t, files{"a.bivy.hcl": specs, "fn.py": python.code("one")})
	c.MustRun(t, "apply", dir)
	harness.WriteFiles(t, dir, files{"fn.py": python.code("two")})
	c.MustRun(t, "apply", dir)
	harness.WriteFiles(t, dir, withSnapshotSource(specs+snapshotTriggers))
	c.MustRun(t, "apply", dir)
	addSnapshotNamespace(t, c)
	c.MustRun(t, "apply", "-namespace", "team", harness.Project(t, files{"a.bivy.hcl": spec("team", "binary", "fn.sh", ""), "fn.sh": interpreted[2].code("team")}))
}

func requireSnapshotRestores(t *testing.T, c *harness.Cluster, file string) {
	require.Contains(t, c.MustRun(t, "snapshot", "restore", file).Stdout, snapshotContents)
	for path, want := range map[string]string{"/greet": "two", "/pinned": "one", "/built": "built", "/team": "team"} {
		requireAnswer(t, c, path, want)
	}
	seen := map[string]bool{}
	harness.Eventually(t, "the split reaches both versions", func() error {
		seen[c.Get(t, "/split").Body] = true
		return holds(seen["one"] && seen["two"], "%v", seen)
	})
	for kind, name := range map[string]string{"timer": "yearly", "queue": "orders", "watch": "settings"} {
		harness.Eventually(t, "the "+kind+" is active", func() error {
			shown := c.MustRun(t, kind, "get", "-json", name).Stdout
			return holds(strings.Contains(shown, `"active"`) && !strings.Contains(shown, "missed"), "%s", shown)
		})
	}
	built, err := c.API(t).Packages().Get(t.Context(), "built")
	require.NoError(t, err)
	require.Equal(t, api.BuildSucceeded, built.Status.Build)
	require.Equal(t, 1, built.Status.BuildAttempts)

	requireRefusal(t, c.Run(t, "fn", "delete", "greet"), `route "pinned"`)
	require.Contains(t, c.MustRun(t, "fn", "rollback", "greet").Stdout, "keeps the code of version 1")
	requireAnswer(t, c, "/greet", "one")
}

func TestASnapshotRestoresIntoAnEmptyCluster(t *testing.T) {
	t.Parallel()
	old, dir := harness.Start(t), t.TempDir()
	file := filepath.Join(dir, "bivy.snap")
	fillForSnapshot(t, old)
	require.Contains(t, old.MustRun(t, "snapshot", "save", file).Stdout, snapshotContents)
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	built, err := old.API(t).Packages().Get(t.Context(), "built")
	require.NoError(t, err)
	requireRefusal(t, old.Run(t, "snapshot", "restore", file), "no objects", `function "greet"`)

	stored := filepath.Join(old.DataDir, "archives", built.Status.Artifact.Sum)
	require.NoError(t, os.WriteFile(stored, []byte("rot"), 0o600))
	requireRefusal(t, old.Run(t, "snapshot", "save", file), "broke off")
	require.Contains(t, old.Log(), "what is stored has the checksum")
	require.NoError(t, os.Remove(stored))
	requireRefusal(t, old.Run(t, "snapshot", "save", file), `"built"`, "no archive has the checksum")
	kept, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, whole, kept, "a save that fails leaves the last one")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, left, 1)
	old.Stop(t)

	c := harness.Start(t)
	requireRefusal(t, c.Run(t, "snapshot", "restore", file), `Nomad lacks: ["team"]`)
	addSnapshotNamespace(t, c)
	harness.WriteFiles(t, dir, files{"cut": string(whole[:len(whole)-4]), "other": "hello"})
	requireRefusal(t, c.Run(t, "snapshot", "restore", filepath.Join(dir, "cut")), "cut short")
	requireRefusal(t, c.Run(t, "snapshot", "restore", filepath.Join(dir, "other")), "not a Bivy snapshot")
	requireSnapshotRestores(t, c, file)

	restored, err := c.API(t).Packages().Get(t.Context(), "built")
	require.NoError(t, err)
	require.Equal(t, built.Status, restored.Status, "nothing was built again")
	source, err := c.API(t).DownloadArchive(t.Context(), built.Spec.Source.Checksum)
	require.NoError(t, err)
	defer source.Close()
	content, err := io.ReadAll(source)
	require.NoError(t, err)
	require.Equal(t, built.Spec.Source.Checksum, api.LiteralArchive(content).Checksum)
}

// The file stands for users' backups. If this fails, mend the code; leave the file alone.
func TestASnapshotOfFormat1StillRestores(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	addSnapshotNamespace(t, c)
	requireSnapshotRestores(t, c, filepath.Join(harness.Root(t), "e2e", "testdata", "v1.snap"))
}

func TestARouteIsRestoredClosedUntilItsKeyIsBack(t *testing.T) {
	t.Parallel()
	c, file := harness.Start(t), filepath.Join(t.TempDir(), "bivy.snap")
	putKey := func() { putSecrets(t, c, api.DefaultNamespace, "shop/api", map[string]string{"key": "sesame"}) }
	putKey()
	dir := harness.Project(t, files{"fn.sh": shell.code("in"), "a.bivy.hcl": spec("open", "binary", "fn.sh", "") + `
route "locked" {
  path       = "/locked"
  function   = "open"
  bearer_key = "shop/api#key"
}`})
	c.MustRun(t, "apply", "-detach", dir)
	c.MustRun(t, "snapshot", "save", file)
	c.MustRun(t, "destroy", dir)
	_, err := c.Nomad(t).Variables().Delete("shop/api", nil)
	require.NoError(t, err)

	require.Regexp(t, `Warning: route "locked".*no variable "shop/api"`, c.MustRun(t, "snapshot", "restore", file).Stderr)
	require.Equal(t, "in", awaitAnswer(t, c, "/open"))
	status := func(token string) int {
		got, err := c.Send(http.MethodGet, "/locked", "", http.Header{"Authorization": {"Bearer " + token}})
		require.NoError(t, err)
		return got.Status
	}
	require.Equal(t, http.StatusUnauthorized, status(""))
	require.Equal(t, http.StatusServiceUnavailable, status("sesame"))
	putKey()
	harness.Eventually(t, "the key opens the route", func() error { return holds(status("sesame") == http.StatusOK, "it does not") })
	require.Equal(t, http.StatusUnauthorized, status("other"))
}
