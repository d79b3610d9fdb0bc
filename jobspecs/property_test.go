package jobspecs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func fullSpec(t *testing.T) (text string, load func(require.TestingT, string) (*Project, error)) {
	src, err := os.ReadFile("testdata/full.bivy.hcl")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "a.bivy.hcl")
	return string(src), func(t require.TestingT, spec string) (*Project, error) {
		require.NoError(t, os.WriteFile(file, []byte(spec), 0o644))
		return Load(Options{Paths: []string{file}})
	}
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	clean, load := fullSpec(t)
	want, err := load(t, clean)
	require.NoError(t, err)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, spec := range []string{crlf, "\ufeff" + crlf, utf16, strings.ReplaceAll(clean, " = ", "=")} {
		got, err := load(t, spec)
		require.NoError(t, err)
		require.Equal(t, want.Objects, got.Objects)
		formatted, err := Format("a", []byte(spec))
		require.NoError(t, err)
		require.Equal(t, clean, string(formatted))
	}
	_, err = Format("a", []byte("route {"))
	require.ErrorContains(t, err, "a:1: ")
}

func TestADamagedSpecIsValidOrExplained(t *testing.T) {
	clean, load := fullSpec(t)
	values := rapid.SampledFrom([]string{
		"null", "0", "-1", "1.5", "1e30", `""`, `"x"`, "true", "[]", "[null]", "{}", "{ a = null }", "[[1]]",
		"var", "var[0]", "local.x", `"${node}"`, "f()", `"`, "{", "\xff",
	})
	rapid.Check(t, func(t *rapid.T) {
		lines := strings.Split(clean, "\n")
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			i := rapid.IntRange(0, len(lines)-1).Draw(t, "line")
			if name, _, ok := strings.Cut(lines[i], "="); ok {
				lines[i] = name + "= " + values.Draw(t, "value")
			} else {
				lines = slices.Delete(lines, i, i+1)
			}
		}
		p, err := load(t, strings.Join(lines, "\n"))
		if err != nil {
			require.Regexp(t, `a\.bivy\.hcl:\d+: .*\n +\d+ \| `, err.Error())
			return
		}
		for _, o := range p.Objects {
			require.NoError(t, o.Validate())
		}
	})
}
