package worker

import (
	"fmt"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/observe/logbook"
)

const (
	// The book holds lines until the scheduler has them, and for its successor.
	functionLogLimit = 2 << 20
	totalLogLimit    = 4 << 20
	// echoGap merges the lines of a busy function into few writes.
	echoGap = 20 * time.Millisecond
)

// echoLogs copies the book to the task's own output, which Nomad rotates. If that stalls, only this does.
func (w *worker) echoLogs() {
	for after := uint64(0); ; {
		over := w.life.Err() != nil
		page := w.book.Next(w.life, logbook.Filter{Namespace: api.AllNamespaces}, after)
		var stdout, stderr []byte
		for _, e := range page.Entries {
			to := &stderr
			if e.Stream == api.LogStdout {
				to = &stdout
			}
			*to = fmt.Appendf(*to, "[%s/%s@%d] %s\n", e.Namespace, e.Function, e.Version, e.Text)
		}
		// There is nowhere to report a failure to write.
		if len(stdout) > 0 {
			_, _ = w.stdout.Write(stdout)
		}
		if len(stderr) > 0 {
			_, _ = w.stderr.Write(stderr)
		}
		if after = page.Position; page.More {
			continue
		}
		if over {
			return
		}
		blocking.Sleep(w.life, echoGap)
	}
}
