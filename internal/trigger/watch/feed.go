package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/blocking"
)

// maxFeedBytes bounds the events that are held for watches whose functions lag.
const maxFeedBytes = 16 << 20

// errFeedReplaced sends the readers of a feed on to the next.
var errFeedReplaced = errors.New("a newer stream has more namespaces")

// feedPosition names a frame of Nomad's stream. One write can make several frames with one index.
type feedPosition struct {
	Index uint64 `json:"index"`
	Part  int    `json:"part"`
}

func endOf(index uint64) feedPosition { return feedPosition{index, math.MaxInt32} }

func (p feedPosition) before(q feedPosition) bool {
	return cmp.Or(cmp.Compare(p.Index, q.Index), cmp.Compare(p.Part, q.Part)) < 0
}

type feedFrame struct {
	position feedPosition
	events   []nomadEvent
	size     int
	// offset is the size of all the frames that came before.
	offset int
}

// nomadFeed is one connection to Nomad's event stream, which each watch reads at its own pace.
type nomadFeed struct {
	// opened is Nomad's latest index just before the connection was made.
	opened uint64
	limit  int
	users  int // guarded by nomadFeeds.mu
	stop   context.CancelCauseFunc
	done   chan struct{}
	// namespaces existed before the connection was made. Newer Nomad releases send the events of no other.
	namespaces []string

	mu     sync.Mutex
	frames []feedFrame
	// size is that of frames, and total that of all there have been.
	size, total int
	// Every event after floor, up to head, is in frames.
	floor, head feedPosition
	err         error
	grown       blocking.Signal
}

func newNomadFeed(opened uint64) *nomadFeed {
	return &nomadFeed{opened: opened, limit: maxFeedBytes, done: make(chan struct{})}
}

func (f *nomadFeed) add(index uint64, events []nomadEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.head.Index == 0 {
		f.floor = feedPosition{Index: min(index-1, f.opened)}
	}
	if index > f.head.Index {
		f.head = feedPosition{Index: index}
	} else {
		f.head.Part++
	}
	if len(events) > 0 {
		frame := feedFrame{position: f.head, events: events, offset: f.total}
		for _, e := range events {
			frame.size += len(e.body)
		}
		f.frames, f.size, f.total = append(f.frames, frame), f.size+frame.size, f.total+frame.size
	}
	for f.size > f.limit && len(f.frames) > 1 {
		f.floor, f.size = f.frames[0].position, f.size-f.frames[0].size
		f.frames[0] = feedFrame{}
		f.frames = f.frames[1:]
	}
	f.grown.Fire()
}

func (f *nomadFeed) end(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = fmt.Errorf("reading Nomad's event stream: %w", cause)
	f.grown.Fire()
}

func (f *nomadFeed) ended() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err != nil
}

// feedStep is what a reader does next.
type feedStep struct {
	// position is where the reader is once it has handled events.
	position feedPosition
	events   []nomadEvent
	// lostUpTo, unless 0, is the last index of a gap before events.
	lostUpTo uint64
	// With nothing left to read, more is closed when there is, or err says why there will not be.
	more <-chan struct{}
	err  error
}

func (f *nomadFeed) after(p feedPosition) feedStep {
	f.mu.Lock()
	defer f.mu.Unlock()
	step := feedStep{position: p}
	if p.before(f.floor) {
		step.lostUpTo = f.floor.Index
	}
	if i := f.following(p); i < len(f.frames) {
		step.position, step.events = f.frames[i].position, f.frames[i].events
		return step
	}
	if p.before(f.head) {
		step.position = f.head
	}
	step.more, step.err = f.grown.Next(), f.err
	return step
}

// following needs mu.
func (f *nomadFeed) following(p feedPosition) int {
	return sort.Search(len(f.frames), func(i int) bool { return p.before(f.frames[i].position) })
}

// lags reports whether a reader has used up half of the room for what it has yet to read.
func (f *nomadFeed) lags(p feedPosition) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := f.following(p)
	return i < len(f.frames) && f.total-f.frames[i].offset > f.limit/2
}

// nomadFeeds keeps a feed open while any watch uses it. The zero value is ready.
type nomadFeeds struct {
	mu      sync.Mutex
	current *nomadFeed
}

// join returns a feed with the events of a namespace, and opens one if need be. latest is Nomad's index of a moment ago.
func (s *nomadFeeds) join(ctx context.Context, client *nomad.Client, topics []string, namespace string, latest uint64) (*nomadFeed, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current
	if live := old != nil && !old.ended(); !live || !slices.Contains(old.namespaces, namespace) {
		namespaces, err := nomadNamespaces(ctx, client)
		if err != nil {
			return nil, err
		}
		// A namespace that is gone is no reason to reconnect.
		if !live || slices.Contains(namespaces, namespace) {
			f := newNomadFeed(latest)
			if err := f.open(ctx, client, topics); err != nil {
				return nil, fmt.Errorf("opening Nomad's event stream: %w", err)
			}
			f.namespaces, s.current = namespaces, f
			if live {
				old.stop(errFeedReplaced)
			}
		}
	}
	s.current.users++
	return s.current, nil
}

func (s *nomadFeeds) leave(f *nomadFeed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.users--; f.users == 0 {
		f.stop(nil)
		<-f.done
		if s.current == f {
			s.current = nil
		}
	}
}

// open connects within ctx, but the stream outlives the watch that opened it.
func (f *nomadFeed) open(ctx context.Context, client *nomad.Client, topics []string) error {
	life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := func() { cancel(nil) }
	silence := time.AfterFunc(streamSilence, stop)
	detach := context.AfterFunc(ctx, stop)
	stream, err := openStream(life, client, topics)
	detach()
	if err != nil {
		silence.Stop()
		stop()
		return err
	}
	f.stop = cancel
	go func() {
		defer close(f.done)
		err := f.readStream(stream, func() { silence.Reset(streamSilence) })
		f.end(cmp.Or(context.Cause(life), err))
		silence.Stop()
		_ = stream.Close() // it was only read
	}()
	return nil
}

func nomadNamespaces(ctx context.Context, client *nomad.Client) (names []string, err error) {
	ctx, done := context.WithTimeout(ctx, nomadTimeout)
	defer done()
	all, _, err := client.Namespaces().List((&nomad.QueryOptions{}).WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("asking Nomad for its namespaces: %w", err)
	}
	for _, namespace := range all {
		names = append(names, namespace.Name)
	}
	return names, nil
}
