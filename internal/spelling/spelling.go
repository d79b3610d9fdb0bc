// Package spelling finds what a user meant by a mistyped word.
package spelling

import (
	"strings"

	"github.com/agext/levenshtein"
)

const (
	// maxWord bounds the work, which grows with the product of two lengths.
	maxWord = 200
	// minPrefix is how many letters it takes to stand for a word that begins with them.
	minPrefix = 3
)

// Nearest returns the first of the choices that the fewest edits turn typed into, or "" if each takes
// more than maxEdits. Letter case is ignored, and completing a word counts as one edit.
func Nearest(typed string, choices []string, maxEdits int) (nearest string) {
	if len(typed) > maxWord {
		return ""
	}
	for _, choice := range choices {
		edits := levenshtein.Distance(strings.ToLower(typed), strings.ToLower(choice), nil)
		if len(typed) >= minPrefix && strings.HasPrefix(choice, typed) {
			edits = min(edits, 1)
		}
		// A word of which nothing is left is not near.
		if edits <= maxEdits && edits < len(choice) {
			nearest, maxEdits = choice, edits-1
		}
	}
	return nearest
}
