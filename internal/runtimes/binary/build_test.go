package binary

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

func TestBuildScript(t *testing.T) {
	for script, want := range map[string]string{
		`echo made > "$SRC_PKG/out"`: "build.sh out",
		"#!/usr/bin/env bash\nmkdir \"$DEPLOY_PKG\"; touch \"$DEPLOY_PKG\"/{a,b}": "a b",
	} {
		config, log := runtimestest.Source(t, map[string]string{"build.sh": script})
		require.NoError(t, runtimes.Build(t.Context(), Runtime, config), log)
		entries, err := os.ReadDir(config.Deploy)
		require.NoError(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		require.Equal(t, want, strings.Join(names, " "))
	}

	config, log := runtimestest.Source(t, map[string]string{"build.sh": "echo out; echo err >&2; exit 3"})
	require.EqualError(t, runtimes.Build(t.Context(), Runtime, config), "build.sh: exit status 3")
	require.Contains(t, log.String(), "out\nerr\n")
	require.NoDirExists(t, config.Deploy)
}

func TestCancelledBuildLeavesNoProcess(t *testing.T) {
	config, log := runtimestest.Source(t, map[string]string{"build.sh": "sleep 600 & echo $! started; wait"})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error, 1)
	go func() { failed <- runtimes.Build(ctx, Runtime, config) }()
	log.Await(t, "started")
	cancel()
	require.ErrorIs(t, <-failed, context.Canceled)
	words := strings.Fields(log.String())
	runtimestest.AwaitGone(t, words[len(words)-2])
}

func TestBuildScriptRunsHoweverItWasSaved(t *testing.T) {
	runtimestest.EachWayOfSaving(t, func(t *testing.T, save func(string) string) {
		config, log := runtimestest.Source(t, map[string]string{
			"build.sh": save("#!/usr/bin/env bash\nset -e\n. ./lib.sh\necho $WORD > out\n"), "lib.sh": save("WORD=made\n"),
		})
		require.NoError(t, runtimes.Build(t.Context(), Runtime, config), log)
		made, err := os.ReadFile(filepath.Join(config.Deploy, "out"))
		require.NoError(t, err)
		assert.Equal(t, "made\n", string(made))
	})
}
