package proc

import (
	"strings"
	"sync"
)

// Tail keeps the end of some output. It is safe for concurrent use.
type Tail struct {
	limit int

	mu      sync.Mutex
	kept    []byte
	dropped int64
}

// NewTail returns a Tail that keeps the last limit bytes.
func NewTail(limit int) *Tail { return &Tail{limit: limit} }

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	total := len(t.kept) + len(p)
	t.kept = append(t.kept, p[max(0, len(p)-t.limit):]...)
	t.kept = t.kept[max(0, len(t.kept)-t.limit):]
	t.dropped += int64(total - len(t.kept))
	return len(p), nil
}

// Snapshot returns what is kept, which may begin inside a character, and how many bytes came before it.
func (t *Tail) Snapshot() (text string, dropped int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept), t.dropped
}

// String returns what is kept, without any bytes that are not UTF-8.
func (t *Tail) String() string {
	text, _ := t.Snapshot()
	return strings.ToValidUTF8(text, "")
}

// WholeLines leaves out the line that was cut. It is for output that is yet to be
// redacted: the cut may have gone through a secret, whose rest would not be recognized.
func (t *Tail) WholeLines() string {
	text, dropped := t.Snapshot()
	if dropped > 0 {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}
