package proc

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
)

// Spare keeps one process started ahead, so that a load need not wait for it.
type Spare[P Process] struct {
	config SpareConfig[P]
	life   context.Context
	end    context.CancelFunc

	mu sync.Mutex
	// next takes the next load.
	next *launch[P]
	// waiting counts the loads whose process is still starting.
	waiting int
}

// SpareConfig says how and when a Spare starts processes.
type SpareConfig[P Process] struct {
	// Start returns a process that is ready for a load, and ctx bounds only that. It may run
	// several times at once. ahead is set if no load is waiting, so there is time to warm up.
	// It must return promptly when ctx ends, because the Spare then waits for it under its mutex.
	Start func(ctx context.Context, ahead bool) (P, error)
	// Shared is set if the allocation may load more than one function. Without it, only one process is started ahead.
	Shared bool
	// Delay keeps the next process off the CPU during the first call of the function that took the last.
	Delay  time.Duration
	Logger hclog.Logger
}

// launch is a process that is starting or has started.
type launch[P Process] struct {
	cancel context.CancelFunc
	// process and err are set when started is closed.
	started chan struct{}
	process P
	err     error
	// users counts the loads that have chosen it. The Spare's mutex guards it.
	users int
}

// OpenSpare returns once the first process is ready. ctx bounds only that.
func OpenSpare[P Process](ctx context.Context, config SpareConfig[P]) (*Spare[P], error) {
	s := &Spare[P]{config: config}
	s.life, s.end = context.WithCancel(context.Background())
	s.next = s.launch(true, nil)
	if err := s.next.wait(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Take returns the spare, or starts a process if there is none. The caller must stop it.
func (s *Spare[P]) Take(ctx context.Context) (p P, err error) {
	l, err := s.acquire(ctx, false)
	if err != nil {
		return p, err
	}
	return l.process, nil
}

// Share is Take for a process that serves many functions. Every caller gets
// the same one while it lives, and it stops when the last has called release.
func (s *Spare[P]) Share(ctx context.Context) (p P, release func(), err error) {
	l, err := s.acquire(ctx, true)
	if err != nil {
		return p, nil, err
	}
	return l.process, func() { s.release(l) }, nil
}

func (s *Spare[P]) acquire(ctx context.Context, share bool) (*launch[P], error) {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return nil, api.Errorf(api.ErrorUnavailable, "the runtime has been closed")
	}
	if s.next != nil && s.next.dead() {
		s.drop() // It died while it waited, which is no fault of this function.
	}
	if s.next == nil {
		s.next = s.launch(false, nil)
	}
	l := s.next
	if !share {
		s.next = nil
	}
	l.users++
	s.waiting++
	s.mu.Unlock()

	err := l.wait(ctx)
	s.mu.Lock()
	s.waiting--
	s.mu.Unlock()
	if err != nil {
		s.release(l)
	}
	return l, err
}

func (s *Spare[P]) release(l *launch[P]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.users--; l.users == 0 {
		l.stop() // Under the mutex, so that a fixed port is free before the next launch.
		if s.next == l {
			s.next = nil
		}
	}
}

// Refill starts the next spare after the delay, if one is needed. Call it after each load.
func (s *Spare[P]) Refill() {
	if s.config.Shared {
		time.AfterFunc(s.config.Delay, s.fill)
	}
}

func (s *Spare[P]) fill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A load that waits has more need of the CPU, and its own Refill is still to come.
	if s.next == nil && s.waiting == 0 && s.life.Err() == nil {
		s.next = s.launch(true, func(err error) { s.config.Logger.Warn("could not start a spare process", "error", err) })
	}
}

// Bypass is for a function that needs a process of its own. If no other function
// will come, it stops the spare, which wastes memory and may hold a fixed port.
func (s *Spare[P]) Bypass() {
	if !s.config.Shared {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop()
	}
}

// Close stops the spare, and makes loads that wait fail.
func (s *Spare[P]) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
	s.drop()
}

// drop needs s.mu.
func (s *Spare[P]) drop() {
	if s.next != nil {
		s.next.stop()
		s.next = nil
	}
}

// launch tells failed, unless that is nil, of an error that no load may ever see.
func (s *Spare[P]) launch(ahead bool, failed func(error)) *launch[P] {
	ctx, cancel := context.WithCancel(s.life)
	l := &launch[P]{cancel: cancel, started: make(chan struct{})}
	go func() {
		defer close(l.started)
		defer cancel()
		if l.process, l.err = s.config.Start(ctx, ahead); l.err != nil && failed != nil && ctx.Err() == nil {
			failed(l.err)
		}
	}()
	return l
}

func (l *launch[P]) wait(ctx context.Context) error {
	select {
	case <-l.started:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *launch[P]) dead() bool {
	return Closed(l.started) && (l.err != nil || !l.process.Alive())
}

func (l *launch[P]) stop() {
	l.cancel()
	if <-l.started; l.err == nil {
		l.process.Stop()
	}
}
