package trigger

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

// backlog keeps one function from filling the room that all share.
type backlog struct {
	mu      sync.Mutex
	checked time.Time
	// bytes and calls are the stream's when it was checked, and what this server has added since.
	bytes, calls uint64
	limit        int64
	// hogs has the verdict on each function that was asked about since then.
	hogs map[string]bool
}

func (b *backlog) halfFull() bool { return int64(b.bytes) > b.limit/2 || b.calls > maxWaitingCalls/2 }

// admit refuses a function that has most of the waiting calls, once half the room is taken.
func (b *backlog) admit(ctx context.Context, js jetstream.JetStream, call storedCall) error {
	ctx, cancel := context.WithTimeout(ctx, asyncTimeout) // waiting for the lock counts too
	defer cancel()
	b.mu.Lock()
	defer b.mu.Unlock()
	filter := callShelf.subject(call.record.Namespace, call.record.Function, "*")
	stale := time.Since(b.checked) > time.Second
	if _, judged := b.hogs[filter]; stale || b.halfFull() && !judged {
		stream, err := js.Stream(ctx, callShelf.stream())
		if err != nil {
			return err
		}
		if stale {
			b.checked, b.hogs = time.Now(), map[string]bool{}
		}
		info := stream.CachedInfo()
		if b.bytes, b.calls, b.limit = info.State.Bytes, info.State.Msgs, info.Config.MaxBytes; b.halfFull() {
			if info, err = stream.Info(ctx, jetstream.WithSubjectFilter(filter)); err != nil {
				return err
			}
			b.hogs[filter] = uint64(len(info.State.Subjects)) > info.State.Msgs/2
		}
	}
	if b.hogs[filter] {
		return api.Errorf(api.ErrorTooManyRequests, "function %q has too many async calls waiting", call.record.Function)
	}
	b.bytes, b.calls = b.bytes+uint64(len(call.Request.Body))*4/3, b.calls+1
	return nil
}
