package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// docPage is a Markdown file, split into its fenced blocks and the rest.
type docPage struct {
	// name is the path from the top of the repository.
	name   string
	prose  string
	blocks []docBlock
}

type docBlock struct {
	where, language, text string
	// notRun is set by a line `<!-- not run: REASON -->` just above the block.
	notRun bool
}

// docCommand is one command of a block. Only a console block shows its output.
type docCommand struct{ line, output string }

var (
	docNotRun = regexp.MustCompile(`^<!-- not run: .+ -->$`)
	docSpan   = regexp.MustCompile("`([^`]+)`")
)

func readDocPages(t *testing.T) (pages []docPage) {
	t.Helper()
	root := harness.Root(t)
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md", "examples/*/README.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			pages = append(pages, readDocPage(t, strings.TrimPrefix(path, root+"/")))
		}
	}
	return pages
}

func readDocPage(t *testing.T, name string) docPage {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(t), name))
	require.NoError(t, err)
	page, lines := docPage{name: name}, strings.Split(string(text), "\n")
	var open *docBlock
	for i, line := range lines {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &docBlock{where: fmt.Sprintf("%s:%d", name, i+1), language: language, notRun: i > 0 && docNotRun.MatchString(lines[i-1])}
		case fence:
			page.blocks, open = append(page.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			page.prose += line + "\n"
		}
	}
	require.Nil(t, open, "a block is not closed")
	return page
}

func (b docBlock) commands() (commands []docCommand) {
	if b.language != "sh" && b.language != "console" || strings.HasPrefix(b.text, "#!") {
		return nil
	}
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		if typed, prompted := strings.CutPrefix(line, "$ "); prompted || b.language == "sh" {
			commands = append(commands, docCommand{line: strings.TrimSpace(typed)})
		} else if len(commands) > 0 {
			commands[len(commands)-1].output += line
		}
	}
	return commands
}

// anchors returns the fragments that GitHub gives the page's headings.
func (p docPage) anchors() (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(p.prose, -1) {
		words := regexp.MustCompile(`[^\pL\pN_ -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func (p docPage) links() (targets []string) {
	for _, link := range regexp.MustCompile(`\]\(([^)]*)\)`).FindAllStringSubmatch(docSpan.ReplaceAllString(p.prose, ""), -1) {
		targets = append(targets, link[1])
	}
	return targets
}
