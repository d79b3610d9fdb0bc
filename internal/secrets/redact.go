package secrets

import (
	"maps"
	"slices"

	"github.com/bivyfn/bivy/internal/redact"
)

// Redact hides the set's values in text.
func (s Set) Redact(text string) string {
	return redact.New(slices.Collect(maps.Values(s.Values))...).Text(text)
}
