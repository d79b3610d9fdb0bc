package task

import (
	"sync"
	"unicode/utf8"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/builder/internal/protocol"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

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

func (l *buildLog) excerpt() protocol.Log {
	text, dropped := l.tail.Snapshot()
	return protocol.Log{}.Then(protocol.Log{Start: dropped, Text: text})
}
