package protocol

import (
	"unicode/utf8"

	"github.com/bivyfn/bivy/api"
)

// Log is the end of a build's output: valid UTF-8, after Start bytes that were dropped.
type Log struct {
	Start int64  `json:"start"`
	Text  string `json:"text"`
}

// End is the length of the whole output.
func (l Log) End() int64 { return l.Start + int64(len(l.Text)) }

// Then returns l followed by another log, cut to the limit.
func (l Log) Then(next Log) Log {
	if next.Start > 0 {
		l = Log{Start: l.End() + next.Start}
	}
	l.Text += next.Text
	cut := max(0, len(l.Text)-api.MaxBuildLog)
	for cut < len(l.Text) && !utf8.RuneStart(l.Text[cut]) {
		cut++
	}
	return Log{l.Start + int64(cut), l.Text[cut:]}
}

// WithNote adds a line of Bivy's own.
func (l Log) WithNote(note string) Log {
	line := "bivy: " + note + "\n"
	if l.Text != "" && l.Text[len(l.Text)-1] != '\n' {
		line = "\n" + line
	}
	return l.Then(Log{Text: line})
}
