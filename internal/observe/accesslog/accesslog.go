// Package accesslog writes a line of JSON for each call, and never makes a call wait.
package accesslog

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// backlog is how many entries may wait for the writer.
	backlog   = 8192
	batchSize = 64 << 10
	// closeGrace is how long an output that is stuck may hold up a shutdown.
	closeGrace = 3 * time.Second
)

// Log passes entries to an output.
type Log struct {
	out     io.WriteCloser
	log     hclog.Logger
	entries chan *Entry
	dropped atomic.Uint64
}

// New returns a Log that writes to out during Run, and then closes it.
func New(out io.WriteCloser, log hclog.Logger) *Log {
	return &Log{out: out, log: log, entries: make(chan *Entry, backlog)}
}

// Add drops the entry if the output is too far behind.
func (l *Log) Add(e *Entry) {
	select {
	case l.entries <- e:
	default:
		l.dropped.Add(1)
	}
}

// Dropped counts the entries that were lost to a slow or failing output.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Run writes until ctx ends, and then what is left.
func (l *Log) Run(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		l.write(ctx)
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(closeGrace):
		l.log.Warn("the access log's output is stuck; its last lines are lost")
	}
	return l.out.Close()
}

func (l *Log) write(ctx context.Context) {
	var batch bytes.Buffer
	encoder := json.NewEncoder(&batch)
	for failing := false; ctx.Err() == nil || len(l.entries) > 0; batch.Reset() {
		select {
		case e := <-l.entries:
			_ = encoder.Encode(e) // strings and finite numbers always encode
		case <-ctx.Done():
			continue
		}
		lines := uint64(1)
		for ; len(l.entries) > 0 && batch.Len() < batchSize; lines++ {
			_ = encoder.Encode(<-l.entries)
		}
		_, err := l.out.Write(batch.Bytes())
		if err != nil {
			if l.dropped.Add(lines); !failing {
				l.log.Warn("cannot write the access log", "error", err)
			}
		}
		failing = err != nil
	}
}
