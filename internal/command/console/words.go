package console

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// Capitalized starts a sentence with text, which must not be empty.
func Capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// Count gives "1 call" or "2 calls".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// OrAny lists values, of which none stands for any.
func OrAny(values ...string) string { return cmp.Or(strings.Join(values, ","), "<any>") }

var plainWord = regexp.MustCompile(`^[\w./][\w./:-]*$`)

// ShellWord quotes text for a shell, if it needs that.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
