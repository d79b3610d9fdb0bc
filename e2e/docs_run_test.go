package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

func TestDocsReadmeRuns(t *testing.T) {
	followDocPage(t, docCheckout(t), "README.md")
}

func TestDocsTutorialRuns(t *testing.T) {
	followDocPage(t, harness.NewTerminal(t), "docs/guides/tutorial.md")
}

// docCheckout is a terminal in a copy of the checkout, as it is once the tools and the binary are there.
func docCheckout(t *testing.T) *harness.Terminal {
	t.Helper()
	terminal, root := harness.NewTerminal(t), harness.Root(t)
	dir := terminal.Dir(t)
	for _, example := range []string{"examples/hello", "examples/orders"} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, example), 0o755))
		entries, err := os.ReadDir(filepath.Join(root, example))
		require.NoError(t, err)
		for _, entry := range entries {
			if entry.Type().IsRegular() { // not a developer's .bivy, or a cache
				text, err := os.ReadFile(filepath.Join(root, example, entry.Name()))
				require.NoError(t, err)
				terminal.Save(t, filepath.Join(example, entry.Name()), string(text))
			}
		}
	}
	require.NoError(t, os.Symlink(filepath.Join(root, "Makefile"), filepath.Join(dir, "Makefile")))
	require.NoError(t, os.Symlink(filepath.Dir(terminal.Bivy), filepath.Join(dir, "bin")))
	return terminal
}

var (
	// docFileName is the comment that makes a block a file for the reader to save.
	docFileName = regexp.MustCompile(`^(?:#!.*\n)?# ([\w-]+\.[\w.]+)\n`)
	// docVarying is what differs from run to run: times, IDs and checksums.
	docVarying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)|\b[0-9a-f]{8,}\b`)
)

// followDocPage saves a page's files and runs its commands, in order.
func followDocPage(t *testing.T, terminal *harness.Terminal, name string) {
	t.Helper()
	watching, compared := false, 0
	for _, block := range readDocPage(t, name).blocks {
		if block.notRun {
			continue
		}
		if file := docFileName.FindStringSubmatch(block.text); file != nil {
			saveDocFile(t, terminal, file[1], block.text, watching)
		}
		for _, command := range block.commands() {
			switch {
			case strings.HasPrefix(command.line, "make dev"):
				// The Makefile's own recipe, without the targets that install and build.
				terminal.StartDev(t, `eval "$(MAKEFLAGS= make --no-print-directory -n -o tools -o build dev)"`)
			case strings.HasPrefix(command.line, "bivy dev"):
				terminal.StartDev(t, "exec "+command.line)
				watching = strings.Contains(command.line, "-watch")
			default:
				runDocCommand(t, terminal, block.where, command)
				compared += len(command.output)
			}
		}
	}
	require.NotZero(t, compared, "the page shows output")
}

// saveDocFile waits, as the reader does, for what `bivy dev -watch` says of the save.
func saveDocFile(t *testing.T, terminal *harness.Terminal, name, text string, watching bool) {
	t.Helper()
	if !watching {
		terminal.Save(t, name, text)
		return
	}
	before := len(terminal.Cluster.Log())
	terminal.Save(t, name, text)
	if result := terminal.Run(t, "cat *.bivy.hcl"); !strings.HasSuffix(name, ".bivy.hcl") && !strings.Contains(result.Stdout, name) {
		return // no spec uses it yet
	}
	harness.Eventually(t, "bivy dev has dealt with "+name, func() error {
		_, after, _ := strings.Cut(terminal.Cluster.Log()[before:], " changed\n")
		return holds(strings.Contains(after, "Watching for changes."), "it has not said so")
	})
}

func runDocCommand(t *testing.T, terminal *harness.Terminal, where string, command docCommand) {
	t.Helper()
	try := func() error {
		result := terminal.Run(t, command.line)
		return holds(result.Code == 0 && (command.output == "" || docOutputMatches(command.output, result.Stdout)),
			"%s: %s\nexited with %d and printed:\n%s\nThe page shows:\n%s", where, command.line, result.Code, result.Stdout, command.output)
	}
	// Lines reach the log a little after they are written, and timers fire in their own time.
	if strings.Contains(command.line, "bivy logs") {
		harness.Eventually(t, "the log is as shown", try)
	} else {
		require.NoError(t, try())
	}
}

// docOutputMatches compares word by word. In what is shown, "..." stands for any text.
func docOutputMatches(shown, printed string) bool {
	words := func(text string) string {
		return strings.Join(strings.Fields(docVarying.ReplaceAllString(text, "?")), " ")
	}
	pattern := regexp.MustCompile(` ?\\\.\\\.\\\. ?`).ReplaceAllString(regexp.QuoteMeta(words(shown)), ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(words(printed))
}
