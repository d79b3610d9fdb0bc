package secrets

import (
	"strings"
)

const (
	redacted = "[redacted]"
	// minPiece spares the parts of a value that any text might have, such as a brace on a line of its own.
	minPiece = 6
)

// Redact hides the set's values in text. Interpreters quote and escape what they
// print, so it also hides each stretch of a value that escaping leaves alone.
func (s Set) Redact(text string) string {
	hidden := make([]bool, len(text))
	for _, value := range s.Values {
		mark(hidden, text, value)
		for piece := range strings.FieldsFuncSeq(value, mayBeEscaped) {
			if len(piece) >= minPiece {
				mark(hidden, text, piece)
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(redacted)
		}
	}
	return out.String()
}

func mayBeEscaped(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\'' || r == '\\' }

// mark flags every occurrence of part, overlapping ones too.
func mark(hidden []bool, text, part string) {
	for from, done := 0, 0; part != ""; from++ {
		at := strings.Index(text[from:], part)
		if at < 0 {
			return
		}
		from += at
		for done = max(done, from); done < from+len(part); done++ {
			hidden[done] = true
		}
	}
}
