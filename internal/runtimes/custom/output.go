package custom

import (
	"io"
	"slices"
	"sync"

	"github.com/bivyfn/bivy/internal/observe/redact"
	"github.com/bivyfn/bivy/internal/runtimes"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

// tailSize is how much of a stream is kept to explain a failure.
const tailSize = 8 << 10

// sharedOutput passes a server's output to every function in it, since nothing says which one
// wrote a line. For the same reason it hides the secrets of all of them from each.
type sharedOutput struct {
	stdout, stderr stream

	mu sync.Mutex
	// functions is in the order of loading.
	functions []*runtimes.Function
	// secrets never shrinks, as the process keeps what it was given. So the process's memory limit bounds it too.
	secrets []string
}

type stream struct {
	output  *sharedOutput
	of      func(*runtimes.Function) io.Writer
	secrets redact.Stream
	tail    *proc.Tail
}

func newOutput() *sharedOutput {
	o := &sharedOutput{}
	o.stdout = stream{output: o, tail: proc.NewTail(tailSize), of: func(f *runtimes.Function) io.Writer { return f.Stdout }}
	o.stderr = stream{output: o, tail: proc.NewTail(tailSize), of: func(f *runtimes.Function) io.Writer { return f.Stderr }}
	return o
}

// hide must come before the process is given the function's variables. Once a secret
// is in a tail, the cut may go through it, and its rest would not be recognized.
func (o *sharedOutput) hide(f runtimes.Function) {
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
	}
}

// join must come before the function's load request, which may carry its secrets.
func (o *sharedOutput) join(f *runtimes.Function) {
	o.hide(*f)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.functions = append(o.functions, f)
	o.markCopies()
}

// flush is for when the process has ended. It passes on what was held back as the possible start of a secret.
func (o *sharedOutput) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stdout.pass(o.stdout.secrets.End())
	o.stderr.pass(o.stderr.secrets.End())
}

func (o *sharedOutput) leave(f *runtimes.Function) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.functions = slices.DeleteFunc(o.functions, func(other *runtimes.Function) bool { return other == f })
	o.markCopies()
}

func (o *sharedOutput) markCopies() {
	for i, f := range o.functions {
		if f.MarkCopies != nil {
			f.MarkCopies(i > 0)
		}
	}
}

func (o *sharedOutput) redactor() redact.Redactor {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stdout.secrets.Redactor
}

func (o *sharedOutput) recent() string { return o.stdout.tail.String() + o.stderr.tail.String() }

func (s *stream) Write(p []byte) (int, error) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.pass(s.secrets.Next(string(p)))
	return len(p), nil
}

func (s *stream) pass(text string) {
	piece := []byte(text)
	_, _ = s.tail.Write(piece)
	for _, f := range s.output.functions {
		_, _ = s.of(f).Write(piece) // one function's log must not break the others'
	}
}
