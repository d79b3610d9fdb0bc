package builder

import (
	"sync"
	"unicode/utf8"

	"github.com/bivyfn/bivy/api"
)

// excerpt is the end of a log: valid UTF-8, after Start bytes that were dropped.
type excerpt struct {
	Start int64  `json:"start"`
	Text  string `json:"text"`
}

// then returns e followed by another log, cut to the limit.
func (e excerpt) then(next excerpt) excerpt {
	if next.Start > 0 {
		e = excerpt{Start: e.Start + int64(len(e.Text)) + next.Start}
	}
	e.Text += next.Text
	cut := max(0, len(e.Text)-api.MaxBuildLog)
	for cut < len(e.Text) && !utf8.RuneStart(e.Text[cut]) {
		cut++
	}
	return excerpt{e.Start + int64(cut), e.Text[cut:]}
}

// noting adds a line of Bivy's own.
func (e excerpt) noting(note string) excerpt {
	line := "bivy: " + note + "\n"
	if e.Text != "" && e.Text[len(e.Text)-1] != '\n' {
		line = "\n" + line
	}
	return e.then(excerpt{Text: line})
}

// tail collects output. It mends invalid UTF-8 at once, or JSON would do so later and shift the offsets.
type tail struct {
	mu   sync.Mutex
	kept excerpt
	// partial is the start of a character that the next write may complete.
	partial []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest := append(t.partial, p...)
	text := make([]byte, 0, len(rest))
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		text, rest = utf8.AppendRune(text, r), rest[size:]
	}
	t.kept, t.partial = t.kept.then(excerpt{Text: string(text)}), append([]byte(nil), rest...)
	return len(p), nil
}

func (t *tail) excerpt() excerpt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.kept
}
