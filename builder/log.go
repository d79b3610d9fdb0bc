package builder

import (
	"sync"
	"unicode/utf8"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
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

// buildLog collects output. It mends invalid UTF-8 at once, or JSON would do so later and shift the offsets.
type buildLog struct {
	tail *proc.Tail

	mu sync.Mutex
	// partial is the start of a character that the next write may complete.
	partial []byte
}

func newBuildLog() *buildLog { return &buildLog{tail: proc.NewTail(api.MaxBuildLog)} }

func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := append(l.partial, p...)
	text := make([]byte, 0, len(rest))
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		text, rest = utf8.AppendRune(text, r), rest[size:]
	}
	l.partial = append([]byte(nil), rest...)
	_, _ = l.tail.Write(text)
	return len(p), nil
}

func (l *buildLog) excerpt() excerpt {
	text, dropped := l.tail.Snapshot()
	return excerpt{}.then(excerpt{dropped, text})
}
