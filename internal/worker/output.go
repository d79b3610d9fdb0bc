package worker

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/bivyfn/bivy/internal/workerapi"
)

const (
	tailSize = 4 << 10
	// maxLine is where a longer line is broken.
	maxLine = 16 << 10
)

// output passes an instance's output on in whole, labelled lines, and keeps the last of it.
type output struct {
	prefix         string
	stdout, stderr stream

	mu   sync.Mutex
	tail []byte
}

type stream struct {
	output *output
	to     io.Writer
	line   []byte
}

func newOutput(v workerapi.Version, stdout, stderr io.Writer) *output {
	o := &output{prefix: fmt.Sprintf("[%s/%s@%d] ", v.Namespace, v.Function, v.Number)}
	o.stdout, o.stderr = stream{output: o, to: stdout}, stream{output: o, to: stderr}
	return o
}

// Write never fails: a function must not break because its log did.
func (s *stream) Write(p []byte) (int, error) {
	o := s.output
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = append(o.tail, p[max(0, len(p)-tailSize):]...)
	o.tail = o.tail[max(0, len(o.tail)-tailSize):]

	var lines []byte
	for rest := p; len(rest) > 0; {
		piece, _, ended := bytes.Cut(rest[:min(len(rest), maxLine-len(s.line)+1)], []byte("\n"))
		if ended {
			rest = rest[1:]
		} else if len(s.line)+len(piece) > maxLine {
			piece, ended = piece[:len(piece)-1], true
		}
		s.line, rest = append(s.line, piece...), rest[len(piece):]
		if ended {
			lines = s.endLine(lines)
		}
	}
	if len(lines) > 0 {
		_, _ = s.to.Write(lines)
	}
	return len(p), nil
}

func (s *stream) endLine(lines []byte) []byte {
	lines = append(append(append(lines, s.output.prefix...), s.line...), '\n')
	s.line = s.line[:0]
	return lines
}

// flush passes on the lines that were never ended.
func (o *output) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range []*stream{&o.stdout, &o.stderr} {
		if len(s.line) > 0 {
			_, _ = s.to.Write(s.endLine(nil))
		}
	}
}

// explain adds the last of the output to a message that does not have it already.
func (o *output) explain(message string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	tail := strings.TrimSpace(strings.ToValidUTF8(string(o.tail), ""))
	if strings.Contains(message, tail) {
		return message
	}
	return message + "\nLast output:\n" + tail
}
