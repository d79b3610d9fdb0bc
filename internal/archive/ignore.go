package archive

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/git-pkgs/gitignore"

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

// Ignores returns a test for what Pack leaves out of a folder, by its path in that folder.
func Ignores(dir string) (func(name string, isFolder bool) bool, error) {
	file := filepath.Join(dir, IgnoreFile)
	text, err := textfile.Read(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// Given no folder, it reads none of git's own files.
	matcher := gitignore.New("")
	matcher.AddPatterns([]byte(inAnyCase(strings.Join(ignoredByDefault, "\n"))), "")
	// A common pattern for macOS's folder icons has a carriage return in brackets, which is no line end.
	for line := range strings.SplitSeq(strings.ReplaceAll(string(text), "[\n]", "[\r]"), "\n") {
		if strings.Trim(line, "!/ ") == "" || line[0] == '#' {
			continue
		}
		matcher.AddPatterns([]byte(line), "")
		// Git lets a folder that is written as on Windows match nothing, and so it would be uploaded.
		if len(matcher.Errors()) > 0 || strings.HasSuffix(strings.ReplaceAll(line, `\\`, ""), `\`) {
			return nil, invalid("%s: %.200q is not a valid pattern", file, line)
		}
	}
	return matcher.MatchPath, nil
}

var letter = regexp.MustCompile(`[a-zA-Z]`)

// inAnyCase makes patterns that have no brackets match in either case, as the file systems of macOS and Windows do.
func inAnyCase(patterns string) string {
	return letter.ReplaceAllStringFunc(patterns, func(l string) string { return "[" + strings.ToLower(l) + strings.ToUpper(l) + "]" })
}
