package archive

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/internal/language"
	"github.com/bivyfn/bivy/internal/textfile"
)

// IgnoreFile lists, at the top of a folder, what Pack leaves out.
const IgnoreFile = ".bivyignore"

// ignoredByDefault comes before the user's rules, so that "!" can undo it.
var ignoredByDefault = append(language.Collect(func(l language.Language) []string { return l.Ignored }),
	".git", ".hg", ".svn", ".bivy", IgnoreFile, "*.bivy.hcl", ".env", ".env.*",
	".DS_Store", "._*", "Thumbs.db", ".*.swp",
)

// rule is one line in gitignore's syntax.
type rule struct {
	parts       []string
	keeps       bool
	foldersOnly bool
	// anyCase rules have their parts in lower case.
	anyCase bool
}

type rules []rule

// Ignores returns a test for what Pack leaves out of a folder, by its path in that folder.
func Ignores(dir string) (func(name string, isFolder bool) bool, error) {
	all, err := readRules(dir)
	return all.ignores, err
}

func readRules(dir string) (rules, error) {
	text, err := textfile.Read(filepath.Join(dir, IgnoreFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A common pattern for macOS's folder icons has a carriage return in brackets, which is no line end.
	lines := strings.Split(strings.ReplaceAll(string(text), "[\n]", "[\r]"), "\n")
	var all rules
	for i, line := range slices.Concat(ignoredByDefault, lines) {
		pattern := strings.TrimRight(line, " ")
		if strings.HasSuffix(pattern, `\`) && strings.HasPrefix(line[len(pattern):], " ") {
			pattern += " "
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		r := rule{anyCase: i < len(ignoredByDefault)}
		if r.anyCase {
			pattern = strings.ToLower(pattern)
		}
		pattern, r.keeps = strings.CutPrefix(strings.ReplaceAll(pattern, "[!", "[^"), "!")
		pattern, r.foldersOnly = strings.CutSuffix(pattern, "/")
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, invalid("%s: %.200q is not a valid pattern", filepath.Join(dir, IgnoreFile), line)
		}
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		r.parts = strings.Split(strings.TrimPrefix(pattern, "/"), "/")
		all = append(all, r)
	}
	return all, nil
}

// ignores lets the last rule that matches decide.
func (all rules) ignores(name string, isFolder bool) bool {
	exact, lower := strings.Split(name, "/"), strings.Split(strings.ToLower(name), "/")
	for _, r := range slices.Backward(all) {
		parts := exact
		if r.anyCase {
			parts = lower
		}
		if (isFolder || !r.foldersOnly) && matches(r.parts, parts) {
			return !r.keeps
		}
	}
	return false
}

func matches(pattern, parts []string) bool {
	if len(pattern) == 0 || len(parts) == 0 {
		return len(pattern) == len(parts)
	}
	if pattern[0] == "**" {
		return len(pattern) == 1 || matches(pattern[1:], parts) || matches(pattern, parts[1:])
	}
	ok, _ := path.Match(pattern[0], parts[0]) // readRules checked the syntax
	return ok && matches(pattern[1:], parts[1:])
}
