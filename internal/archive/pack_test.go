package archive

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// project takes names in the form that unpacked gives them.
func project(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		name, target, isLink := strings.Cut(name, " -> ")
		name, executable := strings.CutSuffix(name, "*")
		file := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		if isLink {
			require.NoError(t, os.Symlink(target, file))
		} else {
			require.NoError(t, os.WriteFile(file, []byte(name), fileMode(executable)))
		}
	}
	return dir
}

func packed(t *testing.T, path string) []byte {
	var data bytes.Buffer
	require.NoError(t, Pack(&data, path))
	return data.Bytes()
}

func TestPackIsDeterministicAndKeepsItsShape(t *testing.T) {
	names := []string{"only/.bin/tool -> ../tool.js", `only/a\b`, "only/tool.js*", "only/ü.txt"}
	first, second := project(t, names...), project(t, names...)
	require.NoError(t, os.Chtimes(filepath.Join(second, "only/tool.js"), time.Unix(1e9, 0), time.Unix(1e9, 0)))
	require.NoError(t, os.Chmod(filepath.Join(second, "only/ü.txt"), 0o600))
	require.Equal(t, packed(t, first), packed(t, second))
	require.Equal(t, names, unpacked(t, packed(t, first)))
}

func TestPackOneFile(t *testing.T) {
	require.Equal(t, []string{"run.sh*"}, unpacked(t, packed(t, filepath.Join(project(t, "run.sh*", "other"), "run.sh"))))
	for _, data := range [][]byte{windowsZip(t, "a"), tarGz(t, "a")} {
		require.Equal(t, data, packed(t, save(t, data)))
	}
}

func TestPackHonoursIgnoreRules(t *testing.T) {
	kept := []string{".env.example", "keep.log", "lib/build", "lib/docs/a.md", "lib/top", "main.py"}
	dir := project(t, append([]string{
		".git/config", ".env", "app.bivy.hcl", "lib/__pycache__/a.pyc", "lib/a.log", "top", "build/out",
		"docs/a.md", "c++/x", "v1.tmp", "deep/a/b/z", "deep/z", "#odd", "venv/python -> /usr/bin/python3",
	}, kept...)...)
	rules := "# note\r\n*.log\r\n!keep.log\n/top\nbuild/\ndocs/*.md\nc++\nv?.tmp  \ndeep/**/z\n\\#odd\nvenv\n!.env.example\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte(rules), 0o644))
	require.Equal(t, kept, unpacked(t, packed(t, dir)))

	require.NoError(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte("[a"), 0o644))
	require.ErrorContains(t, Pack(io.Discard, dir), `"[a" is not a valid pattern`)
}

func TestPackAllowsOnlyInnerLinks(t *testing.T) {
	require.ErrorContains(t, Pack(io.Discard, project(t, "lib/out -> ../..")), `"lib/out"`)
	require.ErrorContains(t, Pack(io.Discard, project(t, "out -> "+t.TempDir())), "outside")
	dir := project(t, "a")
	require.NoError(t, os.Symlink(filepath.Join(dir, "a"), filepath.Join(dir, "l")))
	require.Equal(t, []string{"a", "l -> a"}, unpacked(t, packed(t, dir)))
}
