package runtimes

import (
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/bivyfn/bivy/internal/observe/redact"
)

// customTail is how much of a stream is kept to explain a failure.
const customTail = 8 << 10

// customOutput passes a server's output to every function in it, since nothing says which one
// wrote a line. For the same reason it hides the secrets of all of them from each.
type customOutput struct {
	stdout, stderr customStream

	mu sync.Mutex
	// functions is in the order of loading.
	functions []*Function
	// secrets never shrinks, as the process keeps what it was given. So the process's memory limit bounds it too.
	secrets []string
}

type customStream struct {
	output  *customOutput
	of      func(*Function) io.Writer
	secrets redact.Stream
	tail    []byte
}

func newCustomOutput() *customOutput {
	o := &customOutput{}
	o.stdout = customStream{output: o, of: func(f *Function) io.Writer { return f.Stdout }}
	o.stderr = customStream{output: o, of: func(f *Function) io.Writer { return f.Stderr }}
	return o
}

// join must come before the function's load request, which may carry its secrets.
func (o *customOutput) join(f *Function) {
	o.mu.Lock()
	defer o.mu.Unlock()
	known := len(o.secrets)
	for _, name := range f.Secrets {
		if !slices.Contains(o.secrets, f.Env[name]) {
			o.secrets = append(o.secrets, f.Env[name])
		}
	}
	if len(o.secrets) > known {
		all := redact.New(o.secrets...)
		o.stdout.secrets.Redactor, o.stderr.secrets.Redactor = all, all
		// A process that got them as variables may have printed them as it started.
		o.stdout.tail, o.stderr.tail = []byte(all.Text(string(o.stdout.tail))), []byte(all.Text(string(o.stderr.tail)))
	}
	o.functions = append(o.functions, f)
	o.markCopies()
}

// leave first passes on what was held back as the possible start of a secret, if the process has ended.
func (o *customOutput) leave(f *Function, ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if ended {
		o.stdout.pass(o.stdout.secrets.End())
		o.stderr.pass(o.stderr.secrets.End())
	}
	o.functions = slices.DeleteFunc(o.functions, func(other *Function) bool { return other == f })
	o.markCopies()
}

func (o *customOutput) markCopies() {
	for i, f := range o.functions {
		if f.MarkCopies != nil {
			f.MarkCopies(i > 0)
		}
	}
}

func (o *customOutput) redactor() redact.Redactor {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stdout.secrets.Redactor
}

func (o *customOutput) recent() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.ToValidUTF8(string(o.stdout.tail)+string(o.stderr.tail), "")
}

func (s *customStream) Write(p []byte) (int, error) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.pass(s.secrets.Next(string(p)))
	return len(p), nil
}

func (s *customStream) pass(text string) {
	piece := []byte(text)
	s.tail = append(s.tail, piece...)
	s.tail = s.tail[max(0, len(s.tail)-customTail):]
	for _, f := range s.output.functions {
		if to := s.of(f); to != nil {
			_, _ = to.Write(piece) // one function's log must not break the others'
		}
	}
}
