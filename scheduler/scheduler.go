// Package scheduler keeps pools of allocations, loads functions into them,
// scales and reaps the instances, and releases new versions.
//
// All state is in memory under one mutex, and no I/O happens under it. An event
// updates the state and reconciles only the version or pool that it touches;
// reconciling starts goroutines for the I/O, whose results are events again.
// Unexported methods that take no context expect the mutex to be held.
package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/observe/logbook"
	"github.com/bivyfn/bivy/internal/secrets"
	"github.com/bivyfn/bivy/internal/signing"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/workerapi"
	"github.com/bivyfn/bivy/jobspecs"
)

// tickInterval is how often whatever waits for a time is looked at again.
const tickInterval = 100 * time.Millisecond

// ArchiveSource tells workers where code is.
type ArchiveSource interface {
	// Locate returns a literal when the archive is small, else a URL that a worker can fetch.
	Locate(ctx context.Context, sum api.Checksum) (api.Archive, error)
}

// Config is what a Scheduler works with. The caller runs the Mirror.
type Config struct {
	Store    *store.Store
	Mirror   *store.Mirror
	Catalog  *discovery.Catalog
	Nomad    *nomad.Client
	Signer   *signing.Signer
	Platform jobspecs.Platform
	Archives ArchiveSource
	// URL is that of the server from which Archives has workers download.
	URL     string
	Secrets *secrets.Cache
	Logger  hclog.Logger
}

// Scheduler serves one term as leader.
type Scheduler struct {
	config    Config
	log       hclog.Logger
	jobs      nomadjob.Client
	publisher *discovery.Publisher
	logs      *logbook.Book

	adopted     chan struct{} // closed once what was running is known
	ended       chan struct{} // closed when the term is over
	releaseWake chan struct{}
	tasks       sync.WaitGroup

	mu   sync.Mutex
	ctx  context.Context // Run's, which owns every goroutine
	term store.Term
	// resign ends ctx, and so the term.
	resign context.CancelFunc
	// acting is true from adoption to the end of the term. Nothing starts or stops outside it.
	acting bool

	pools       map[api.Key]*pool
	allocations map[nomadjob.Ref]*allocation
	// listed is Nomad's latest word, which may come before the reply to a dispatch.
	listed    map[nomadjob.Ref][]*nomad.AllocationListStub
	functions map[api.Key]*function
	// pins counts the triggers that name each version of a function.
	pins      map[api.Key]map[int]int
	versions  map[workerapi.Version]*version
	instances map[string]*instance
	// ticking holds the versions that wait for a time. The others cost nothing.
	ticking map[*version]struct{}
	// unreleased holds the functions whose status may need a write.
	unreleased map[api.Key]struct{}
	secretUses map[secrets.Variable]*secretUse
	// draining holds the IDs of the nodes that Nomad is draining.
	draining    map[string]bool
	drainChange signal
}

// New returns a Scheduler that does nothing until Run.
func New(config Config) *Scheduler {
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	return &Scheduler{
		config:      config,
		log:         config.Logger,
		jobs:        nomadjob.Client{Nomad: config.Nomad},
		publisher:   config.Catalog.NewPublisher(),
		logs:        logbook.New(functionLogLimit, totalLogLimit),
		adopted:     make(chan struct{}),
		ended:       make(chan struct{}),
		releaseWake: make(chan struct{}, 1),
		pools:       map[api.Key]*pool{},
		allocations: map[nomadjob.Ref]*allocation{},
		functions:   map[api.Key]*function{},
		pins:        map[api.Key]map[int]int{},
		versions:    map[workerapi.Version]*version{},
		instances:   map[string]*instance{},
		ticking:     map[*version]struct{}{},
		unreleased:  map[api.Key]struct{}{},
		secretUses:  map[secrets.Variable]*secretUse{},
	}
}

// Run schedules until ctx ends, and leaves the allocations running for the next
// leader to adopt. Call it once.
func (s *Scheduler) Run(ctx context.Context, term store.Term) error {
	ctx, resign := context.WithCancel(ctx)
	defer resign()
	s.locked(func() { s.ctx, s.term, s.resign = ctx, term, resign })
	defer func() {
		s.locked(func() { s.acting = false })
		close(s.ended)
		s.tasks.Wait()
	}()

	// A mirror that lags would make running instances look unwanted.
	if !s.retry(ctx, "reading the store", s.catchUp) {
		return nil
	}
	defer s.followSecrets()()
	defer s.config.Mirror.Subscribe(func(events []store.Event) {
		s.objectsChanged(events)
		s.forgetLogs(events)
	})()
	s.tasks.Go(func() { _ = s.publisher.Run(ctx) }) // it retries every error
	s.tasks.Go(func() { s.releaseLoop(ctx) })
	if !s.adopt(ctx) {
		return nil
	}
	s.tasks.Go(func() { s.sweepLoop(ctx) })
	for blocking.Sleep(ctx, tickInterval) {
		s.locked(s.tick)
	}
	return nil
}

func (s *Scheduler) tick() {
	now := time.Now()
	for v := range s.ticking {
		s.reconcileVersion(v, now)
	}
	for _, p := range s.pools {
		s.reconcilePool(p, now)
	}
	if len(s.unreleased) > 0 {
		s.wakeReleases()
	}
}

// catchUp waits until the mirror has every write made so far.
func (s *Scheduler) catchUp(ctx context.Context) error {
	_, err := s.config.Mirror.CatchUp(ctx)
	return err
}

// retry calls try until it succeeds, and reports false if ctx ended first.
func (s *Scheduler) retry(ctx context.Context, doing string, try func(context.Context) error) bool {
	return blocking.Retry(ctx, s.log, doing, try)
}

// whileConfirmed is retry for what a leader that is out of touch must leave undone.
func (s *Scheduler) whileConfirmed(ctx context.Context, doing string, try func(context.Context) error) bool {
	return s.retry(ctx, doing, func(ctx context.Context) error {
		if !s.term.Confirmed() {
			return api.Errorf(api.ErrorUnavailable, "out of touch with Consul")
		}
		return try(ctx)
	})
}

func (s *Scheduler) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// spawn runs a task for the rest of the term at most.
func (s *Scheduler) spawn(task func(ctx context.Context)) {
	if ctx := s.ctx; ctx.Err() == nil {
		s.tasks.Go(func() { task(ctx) })
	}
}

// mayStop is false for a leader that is out of touch: a successor may be using what it would stop.
func (s *Scheduler) mayStop() bool { return s.acting && s.term.Confirmed() }

var errNotLeading = api.Errorf(api.ErrorUnavailable, "this scheduler no longer leads")

// awaitAdoption holds a request back until the scheduler knows what is running.
func (s *Scheduler) awaitAdoption(ctx context.Context, patience time.Duration) error {
	select {
	case <-s.ended:
		return errNotLeading
	default:
	}
	select {
	case <-s.adopted:
		return nil
	case <-s.ended:
		return errNotLeading
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return api.Errorf(api.ErrorUnavailable, "the scheduler is still finding out from Nomad and Consul what is running")
	}
}

// pause waits for a change, or for at most limit.
func (s *Scheduler) pause(ctx context.Context, changed <-chan struct{}, limit time.Duration) error {
	select {
	case <-changed:
	case <-time.After(limit):
	case <-s.ended:
		return errNotLeading
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// signal wakes everyone who waits for a change. The scheduler's mutex guards it.
type signal struct{ c chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
