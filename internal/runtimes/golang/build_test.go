package golang

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

func TestVendoredLibraryRebuildsFromTheCache(t *testing.T) {
	files := map[string]string{
		"go.mod":                        "module example.com/shop\ngo 1.16\nrequire example.com/words v1.0.0\n",
		"vendor/modules.txt":            "# example.com/words v1.0.0\n## explicit\nexample.com/words\n",
		"vendor/example.com/words/a.go": "package words\nconst Hi = \"hi\"\n",
		"shop.go":                       handlerSource("shop", `import "example.com/words"`, "words.Hi"),
		"shop_test.go":                  "package shop\nvar OnlyInTests int\n",
		"ignored.go":                    "//go:build ignore\n\npackage main\nvar Ignored int\n",
	}
	program, _ := compile(t, files)
	requireHi(t, filepath.Dir(program), "")
	again, compiled := compile(t, files)
	require.NotContains(t, compiled, "example.com/words")
	require.NotContains(t, compiled, "net/http")
	first, err := os.ReadFile(program)
	require.NoError(t, err)
	second, err := os.ReadFile(again)
	require.NoError(t, err)
	require.True(t, bytes.Equal(first, second))
}

func TestMistakes(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"./a.go:4:71: undefined: absent": {"a.go": handlerSource("main", "", "absent")},
		"a.go:2:":                        {"a.go": "package main\nfunc (;"},
		"exports no handler":             {"a.go": "package main\nfunc handler() {}"},
		"at the top of the source":       {"sub/a.go": handlerSource("sub", "", `"hi"`)},
	} {
		config, log := runtimestest.Source(t, files)
		err := runtimes.Build(t.Context(), Runtime, config)
		require.Error(t, err)
		require.Contains(t, log.String()+err.Error(), want)
		require.NotContains(t, log.String()+err.Error(), config.Source)
	}

	code := filepath.Join(t.TempDir(), "handler.go")
	require.NoError(t, os.WriteFile(code, []byte(handlers), 0o644))
	_, _, err := start(t, code, "")
	require.True(t, api.HasCode(err, api.ErrorLoadFailed))
	require.ErrorContains(t, err, "give it as `source`")
}

func TestSourceMayHaveItsSuffixInCapitals(t *testing.T) {
	program, _ := compile(t, map[string]string{"HELLO.GO": handlers})
	requireHi(t, program, "")
}

func TestBuildObeysAGoLockFileOrNamesIt(t *testing.T) {
	config, log := runtimestest.Source(t, map[string]string{
		"go.mod": "module shop\ngo 1.21\nreplace example.com/words => ./words\n", "go.sum": "",
		"words/go.mod": "module example.com/words\n", "words/a.go": "package words\nconst Hi = \"hi\"\n",
		"shop.go": handlerSource("shop", `import "example.com/words"`, "words.Hi"),
	})
	require.Error(t, runtimes.Build(t.Context(), Runtime, config), "go.mod does not require the module")
	assert.Contains(t, log.String(), "go get example.com/words")

	config, _ = runtimestest.Source(t, map[string]string{"Gopkg.lock": "", "a.go": handlerSource("main", "", `"hi"`)})
	require.ErrorContains(t, runtimes.Build(t.Context(), Runtime, config), "Gopkg.lock")
	_, err := os.Stat(config.Deploy)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestKeepsTheFilesBesideTheCode(t *testing.T) {
	program, _ := compile(t, map[string]string{
		"a.go":          "\ufeff" + strings.ReplaceAll(handlerSource("main", "import (\"os\"; \"function/sub\")\nfunc main() {}\nvar page, _ = os.ReadFile(sub.Page)", "page"), "\n", "\r\n"),
		"sub/sub.go":    "package sub\nconst Page = \"static/a.html\"\n",
		"static/a.html": "hi", "static/sample.go": "package sample\n", "sub/data.txt": "",
	})
	requireHi(t, filepath.Dir(program), "")
	var names []string
	require.NoError(t, filepath.WalkDir(filepath.Dir(program), func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(path, filepath.Dir(program)+"/"))
		}
		return err
	}))
	assert.ElementsMatch(t, []string{programName, "static/a.html", "static/sample.go", "sub/data.txt"}, names)
}
