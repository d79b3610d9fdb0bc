package node

import (
	"archive/tar"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

func TestBuildNamesANodeLockFileThatNpmWouldIgnore(t *testing.T) {
	project := func(lock string) map[string]string {
		return map[string]string{"package.json": `{"dependencies":{"near":"file:near"}}`, "near/package.json": `{"name":"near","version":"1.0.0"}`, lock: ""}
	}
	for _, lock := range []string{"pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "deno.lock"} {
		config, _ := runtimestest.Source(t, project(lock))
		err := runtimes.Build(t.Context(), Runtime, config)
		require.ErrorContains(t, err, lock)
		require.ErrorContains(t, err, "package-lock.json")
	}

	both := project("yarn.lock")
	both["package-lock.json"] = `{"lockfileVersion":3,"packages":{"":{"dependencies":{"near":"file:near"}},
		"near":{"version":"1.0.0"},"node_modules/near":{"resolved":"near","link":true}}}`
	config, log := runtimestest.Source(t, both)
	require.NoError(t, runtimes.Build(t.Context(), Runtime, config), log)
	assert.FileExists(t, filepath.Join(config.Deploy, "node_modules/near/package.json"))

	config, log = runtimestest.Source(t, map[string]string{"package.json": `{"devDependencies":{}}`, "yarn.lock": ""})
	require.NoError(t, runtimes.Build(t.Context(), Runtime, config), "there is nothing to lock: %s", log)
}

func TestBuildObeysAYarnLockOrNamesIt(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version, isTarball := strings.CutSuffix(path.Base(r.URL.Path), ".tgz")
		if !isTarball {
			const release = `"%[2]s": {"name": "@a/ms", "version": "%[2]s", "dist": {"tarball": "http://%[1]s/%[2]s.tgz"}}`
			_, _ = fmt.Fprintf(w, `{"name": "@a/ms", "dist-tags": {"latest": "2.1.3"}, "versions": {%s, %s}}`,
				fmt.Sprintf(release, r.Host, "2.1.1"), fmt.Sprintf(release, r.Host, "2.1.3"))
			return
		}
		manifest := `{"name": "@a/ms", "version": "` + version + `"}`
		archive := tar.NewWriter(w)
		_ = archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))})
		_, _ = io.WriteString(archive, manifest)
		_ = archive.Close()
	}))
	defer registry.Close()
	build := func(wanted string) (runtimes.BuildConfig, error) {
		config, _ := runtimestest.Source(t, map[string]string{
			"package.json": `{"dependencies": {"@a/ms": "` + wanted + `"}}`,
			"yarn.lock": "# yarn lockfile v1\r\n\r\n\"@a/ms@^2.0.0\", \"@a/ms@^2.1.0\":\r\n  version \"2.1.1\"\r\n" +
				"  resolved \"" + registry.URL + "/2.1.1.tgz\"\r\n",
		})
		config.Env = append(config.Env, "npm_config_offline=false", "npm_config_registry="+registry.URL, "npm_config_noproxy=127.0.0.1")
		return config, runtimes.Build(t.Context(), Runtime, config)
	}
	config, err := build("^2.1.0")
	require.NoError(t, err, config.Output)
	installed, err := os.ReadFile(filepath.Join(config.Deploy, "node_modules/@a/ms/package.json"))
	require.NoError(t, err)
	assert.Contains(t, string(installed), "2.1.1")
	_, err = build("^2.1.2")
	assert.ErrorContains(t, err, "@a/ms 2.1.3, which is not in yarn.lock")
}

func TestBuildCountsAYarnLockEntryForEachOfItsNames(t *testing.T) {
	// Yarn writes this for whatever depends on glob 10.
	config, _ := runtimestest.Source(t, map[string]string{
		"package.json": `{"dependencies": {"glob": "^10"}}`,
		"yarn.lock": "# yarn lockfile v1\n\n" + `"string-width-cjs@npm:string-width@^4.2.0", string-width@^4.1.0:` +
			"\n  name string-width-cjs\n  version \"4.2.3\"\n\nstring-width@^5.0.1, string-width@^5.1.2:\n  version \"5.1.2\"\n",
		"node_modules/.package-lock.json": `{"packages": {"node_modules/string-width": {"version": "5.1.2"},
			"node_modules/string-width-cjs": {"version": "4.2.3"}, "node_modules/a/node_modules/string-width": {"version": "4.2.3"}}}`,
	})
	lock, err := readOtherLock(&runtimes.Builder{BuildConfig: config})
	require.NoError(t, err)
	require.NoError(t, lock.check(config.Source))
}

func TestBuildRefusesANodeDependencyOutsideThePackage(t *testing.T) {
	outside, _ := runtimestest.Source(t, map[string]string{"package.json": `{"name":"far","version":"1.0.0"}`})
	config, log := runtimestest.Source(t, map[string]string{"package.json": `{"dependencies":{"far":"file:` + outside.Source + `"}}`})
	require.ErrorContains(t, runtimes.Build(t.Context(), Runtime, config), "node_modules/far is a local dependency that is not in the package", log)
}
