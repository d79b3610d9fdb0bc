package front

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// watchAfter is how long a handler runs before its caller is watched. Watching
// costs a goroutine and a read, and most calls have ended by then.
const watchAfter = 10 * time.Millisecond

// watcher notices a caller that leaves while the handler runs.
type watcher struct {
	socket net.Conn
	cancel func()
	timer  *time.Timer

	mu      sync.Mutex
	wanted  bool
	reading chan struct{} // closed when the read has ended; nil if none began
	early   []byte        // the first byte of the next request, if the read got it
}

func (w *watcher) start() {
	w.mu.Lock()
	w.wanted = true
	w.mu.Unlock()
	if w.timer == nil {
		w.timer = time.AfterFunc(watchAfter, w.watch)
	} else {
		w.timer.Reset(watchAfter)
	}
}

func (w *watcher) watch() {
	w.mu.Lock()
	if !w.wanted || w.reading != nil {
		w.mu.Unlock()
		return
	}
	done := make(chan struct{})
	defer close(done)
	w.reading = done
	_ = w.socket.SetReadDeadline(time.Time{}) // a failure shows in the read
	w.mu.Unlock()

	first := make([]byte, 1)
	n, err := w.socket.Read(first)
	w.early = first[:n]
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.cancel()
	}
}

// stop returns once nothing reads from the socket.
func (w *watcher) stop() {
	w.timer.Stop()
	w.mu.Lock()
	reading := w.reading
	w.wanted, w.reading = false, nil
	w.mu.Unlock()
	if reading != nil {
		_ = w.socket.SetReadDeadline(time.Unix(1, 0)) // if it is closed, the read has ended anyway
		<-reading
	}
}

// takeEarly may be called only while the watcher is stopped.
func (w *watcher) takeEarly() []byte {
	early := w.early
	w.early = nil
	return early
}
