package scheduler

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/observe/logbook"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/workerapi"
)

const (
	functionLogLimit = 2 << 20
	totalLogLimit    = 32 << 20
	// logPoll is how long a quiet worker holds a request for lines, and logGap merges a busy one's.
	logPoll = 5 * time.Minute
	logGap  = 50 * time.Millisecond
	// logPatience is how long a slow worker can hold up a reader, or its own stop.
	logPatience = 2 * time.Second
)

// logFeed is how far an allocation's lines have been collected.
type logFeed struct {
	started  bool
	position uint64
	// residents are the instances of the worker's latest report. They include one whose load has just broken off.
	residents []workerapi.InstanceState
}

// feedLogs takes in a worker's report, and on the first starts to collect its lines.
func (s *Scheduler) feedLogs(a *allocation, state workerapi.State) {
	a.logs.residents = state.Instances
	if a.logs.started {
		return
	}
	a.logs.started = true
	s.spawn(func(ctx context.Context) {
		// It outlasts the allocation's drop, since a worker that was told to stop still finishes its calls.
		delays := blocking.NewBackoff()
		for gap := time.Duration(0); blocking.Sleep(ctx, gap); {
			switch err := s.collectLogs(ctx, a, logPoll); {
			case err == nil:
				gap = logGap
				delays.Reset()
			case a.ctx.Err() != nil:
				return
			default: // attend decides when the worker is dead
				gap = delays.NextBackOff()
			}
		}
	})
}

// collectLogs copies the lines that a worker has, waiting up to wait for the first. Calls may overlap.
func (s *Scheduler) collectLogs(ctx context.Context, a *allocation, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait+workerSlack)
	defer cancel()
	for {
		var after uint64
		s.locked(func() { after = a.logs.position })
		page, err := a.worker.Logs(ctx, after, wait)
		if err != nil {
			return err
		}
		s.locked(func() {
			fresh := page.Entries[:0]
			for _, e := range page.Entries {
				id := workerapi.Version{Namespace: e.Namespace, Function: e.Function, UID: e.UID}
				if e.Position > a.logs.position && e.Namespace == a.pool.key.Namespace && s.owner(id) != nil {
					fresh = append(fresh, e)
				}
			}
			s.logs.Append(fresh...)
			a.logs.position = max(a.logs.position, page.Position)
		})
		if !page.More {
			return nil
		}
	}
}

// catchUpLogs collects what workers hold now. One that does not answer in time is passed over.
func (s *Scheduler) catchUpLogs(ctx context.Context, allocations ...*allocation) {
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	var asking sync.WaitGroup
	for _, a := range allocations {
		asking.Go(func() { _ = s.collectLogs(ctx, a, 0) })
	}
	asking.Wait()
}

// takeLastLogs comes before an allocation is stopped.
func (s *Scheduler) takeLastLogs(ctx context.Context, a *allocation) {
	var used bool
	s.locked(func() { used = a.logs.started && !a.lastRemoval.IsZero() })
	if used {
		s.catchUpLogs(ctx, a)
	}
}

// obituary returns a function that tells the logs of an allocation's present instances why it ended.
func (s *Scheduler) obituary(a *allocation) func(cause string) {
	victims := map[string]workerapi.Version{}
	for _, seen := range a.logs.residents {
		if seen.Phase == workerapi.Loading {
			victims[seen.ID] = seen.Version
		}
	}
	for id, inst := range a.instances {
		victims[id] = inst.version.id
	}
	return func(cause string) {
		// Further lines are the task's own output, which may be another function's.
		cause, _, _ = strings.Cut(cause, "\n")
		if strings.HasSuffix(cause, "signal 9") {
			cause += " (most likely out of memory, unless someone sent it)" // raw_exec does not report which
		}
		for id, v := range victims {
			if s.owner(v) != nil {
				s.logs.Append(v.LogEntry(id, time.Now(), api.LogBivy, cause))
			}
		}
	}
}

// forgetLogs drops the lines of deleted functions. It follows objectsChanged, after which no more are collected.
func (s *Scheduler) forgetLogs(events []store.Event) {
	for _, event := range events {
		was, _ := event.Old.(*api.Function)
		if is, _ := event.New.(*api.Function); was != nil && (is == nil || is.Metadata.UID != was.Metadata.UID) {
			s.logs.Forget(was.Metadata.UID)
		}
	}
}

// Logs reads what functions have written.
func (s *Scheduler) Logs(ctx context.Context, q logbook.Query) (logbook.Page, error) {
	if err := s.awaitAdoption(ctx, reportPatience); err != nil {
		return logbook.Page{}, err
	}
	var page logbook.Page
	if q.Wait > 0 {
		if q.Term != s.term.Number {
			q.After = 0
		}
		waiting, cancel := context.WithTimeout(ctx, q.Wait)
		defer cancel()
		page = s.logs.Next(waiting, q.Filter, q.After)
	} else {
		// So that the lines of a call that has just returned are there.
		var sources []*allocation
		s.locked(func() { sources = s.logSources(q) })
		s.catchUpLogs(ctx, sources...)
		page = s.logs.Recent(q.Filter, q.Tail, q.Since)
	}
	page.Term = s.term.Number
	return page, ctx.Err()
}

// logSources lists the allocations that hold one function's instances, or may have until a moment ago.
func (s *Scheduler) logSources(q logbook.Query) (sources []*allocation) {
	if q.UID == "" {
		return nil
	}
	for _, a := range s.allocations {
		if !a.logs.started || !a.purgedAt.IsZero() || a.pool.key.Namespace != q.Namespace {
			continue
		}
		holds := time.Since(a.lastRemoval) < logPatience
		for _, inst := range a.instances {
			holds = holds || inst.version.id.UID == q.UID
		}
		if holds {
			sources = append(sources, a)
		}
	}
	return sources
}
