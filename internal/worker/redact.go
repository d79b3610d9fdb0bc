package worker

import (
	"cmp"
	"slices"
	"strings"
)

const (
	redacted = "[redacted]"
	// minSecretLine keeps a value's lines such as "}" from being replaced everywhere.
	minSecretLine = 8
)

// redactor replaces secrets' values in text.
type redactor struct {
	values []string // longest first
	starts [256]bool
}

func newRedactor(env map[string]string, names []string) *redactor {
	r := &redactor{}
	for _, name := range names {
		// Code often trims a value, such as one that was read from a file.
		value := strings.TrimSpace(env[name])
		r.add(value)
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); line != value && len(line) >= minSecretLine {
				r.add(line)
			}
		}
	}
	slices.SortFunc(r.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return r
}

func (r *redactor) add(value string) {
	if value != "" {
		r.values, r.starts[value[0]] = append(r.values, value), true
	}
}

func (r *redactor) whole(text string) string {
	clean, _ := r.replace(text, false)
	return clean
}

// replace redacts a piece of a stream. If more may follow, it holds back an end that could be the start of a value.
func (r *redactor) replace(text string, more bool) (clean, held string) {
	if len(r.values) == 0 {
		return text, ""
	}
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); i++ {
		if !r.starts[text[i]] {
			continue
		}
		for _, value := range r.values {
			if rest := text[i:]; strings.HasPrefix(rest, value) {
				out.WriteString(text[copied:i])
				out.WriteString(redacted)
				copied = i + len(value)
				i = copied - 1
				break
			} else if more && strings.HasPrefix(value, rest) {
				return out.String() + text[copied:i], rest
			}
		}
	}
	return out.String() + text[copied:], ""
}
