package runtimes

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// buildFixture writes a source folder. Its build can reach no registry.
func buildFixture(t *testing.T, language string, files map[string]string) (BuildConfig, *childLog) {
	t.Helper()
	f, log := childPackage(t, "", files)
	source := strings.TrimSuffix(f.Request.FilePath, "/function")
	return BuildConfig{
		Language: language, Source: source, Deploy: filepath.Join(t.TempDir(), "deploy"), Output: log,
		Env: append(os.Environ(), "GOPROXY=off", "PIP_NO_INDEX=1", "npm_config_offline=true", "npm_config_cache="+t.TempDir()),
	}, log
}

func TestBuildScript(t *testing.T) {
	for script, want := range map[string]string{
		`echo made > "$SRC_PKG/out"`: "build.sh out",
		"#!/usr/bin/env bash\nmkdir \"$DEPLOY_PKG\"; touch \"$DEPLOY_PKG\"/{a,b}": "a b",
	} {
		config, log := buildFixture(t, "binary", map[string]string{"build.sh": script})
		require.NoError(t, Build(t.Context(), config), log)
		entries, err := os.ReadDir(config.Deploy)
		require.NoError(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		require.Equal(t, want, strings.Join(names, " "))
	}

	config, log := buildFixture(t, "binary", map[string]string{"build.sh": "echo out; echo err >&2; exit 3"})
	require.EqualError(t, Build(t.Context(), config), "build.sh: exit status 3")
	require.Contains(t, log.String(), "out\nerr\n")
	require.NoDirExists(t, config.Deploy)
}

func TestCancelledBuildLeavesNoProcess(t *testing.T) {
	config, log := buildFixture(t, "binary", map[string]string{"build.sh": "sleep 600 & echo $! started; wait"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error, 1)
	go func() { failed <- Build(ctx, config) }()
	log.await(t, "started")
	cancel()
	require.ErrorIs(t, <-failed, context.Canceled)
	words := strings.Fields(log.String())
	childAwaitGone(t, words[len(words)-2])
}

func TestBuildNamesAMissingTool(t *testing.T) {
	for language, file := range map[string]string{"python": "requirements.txt", "node": "package.json", "go": "a.go"} {
		config, _ := buildFixture(t, language, map[string]string{file: ""})
		config.Env = []string{"PATH=" + t.TempDir()}
		require.ErrorContains(t, Build(t.Context(), config), "is not on the PATH of this Nomad client or image: install")
		if language != "go" {
			require.NoError(t, os.Rename(filepath.Join(config.Source, file), filepath.Join(config.Source, "other")))
			require.NoError(t, Build(t.Context(), config), "there is nothing to install")
			require.FileExists(t, filepath.Join(config.Deploy, "other"))
		}
	}
}

func TestBuildMergesPythonDependencies(t *testing.T) {
	for _, test := range []struct{ users, installed, failure, warning string }{
		{users: "space/mine.py", installed: "space/theirs.py"},
		{users: "README.md", installed: "README.md", warning: "yours is kept"},
		{users: "tests/__init__.py", installed: "tests/__init__.py", warning: "yours is kept"},
		{users: "six.py", installed: "six.py", failure: "same import name"},
		{users: "yaml.py", installed: "yaml/__init__.py", failure: "same import name"},
		{users: "six/__init__.py", installed: "six.py", failure: "same import name"},
		{users: "main.py", installed: "__editable__.a.pth", failure: "remove its -e"},
	} {
		config, log := buildFixture(t, "python", map[string]string{test.users: "mine"})
		installed, _ := buildFixture(t, "python", map[string]string{test.installed: "theirs"})
		err := (&build{BuildConfig: config}).mergeInstalled(installed.Source, ".")
		if test.failure != "" {
			require.ErrorContains(t, err, test.failure)
		} else {
			require.NoError(t, err)
			require.FileExists(t, filepath.Join(config.Source, test.installed))
		}
		require.Contains(t, log.String(), test.warning)
		text, err := os.ReadFile(filepath.Join(config.Source, test.users))
		require.NoError(t, err)
		require.Equal(t, "mine", string(text))
	}
}

func TestBuildShowsPipsComplaint(t *testing.T) {
	config, log := buildFixture(t, "python", map[string]string{"requirements.txt": "absent", "random.py": "raise SystemExit(9)"})
	require.EqualError(t, Build(t.Context(), config), "pip install -r requirements.txt: exit status 1")
	require.Contains(t, log.String(), "No matching distribution found for absent")
}

func TestBuildRefusesANodeDependencyOutsideThePackage(t *testing.T) {
	outside, _ := buildFixture(t, "node", map[string]string{"package.json": `{"name":"far","version":"1.0.0"}`})
	config, log := buildFixture(t, "node", map[string]string{"package.json": `{"dependencies":{"far":"file:` + outside.Source + `"}}`})
	require.ErrorContains(t, Build(t.Context(), config), "node_modules/far is a local dependency that is not in the package", log)
}
