// Package traffic counts a router's calls, for Prometheus and for a short history.
package traffic

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	step = 5 * time.Second
	// slots is how many steps are remembered.
	slots = 60
	// maxLabelled is how many functions get Prometheus series of their own.
	maxLabelled = 500
)

// slotOf numbers steps by the wall clock, so that servers agree on them.
func slotOf(t time.Time) int64 { return t.Unix() / int64(step/time.Second) }

// Function identifies a function. One that is made again under its old name is another.
type Function struct{ Namespace, Name, UID string }

// Recorder has a Meter for each function that has been called and still exists.
type Recorder struct {
	exists func(Function) bool
	// unmatched counts the requests that reached no function.
	unmatched Meter

	mu       sync.Mutex
	records  map[Function]*record
	labelled int
	// departed keeps the overflow series from falling when one of its functions is deleted.
	departed totals
	// slot is the step that calls are now counted towards.
	slot int64
}

// record is a Meter with its history.
type record struct {
	Meter
	labelled bool
	// settled is what the meter had counted when the present slot began.
	settled Counts
	// history is oldest first, and has no slots without calls.
	history []sample
}

type sample struct {
	slot int64
	Counts
}

// NewRecorder returns a Recorder that forgets a function once exists denies it.
func NewRecorder(exists func(Function) bool) *Recorder {
	return &Recorder{exists: exists, records: map[Function]*record{}, slot: slotOf(time.Now())}
}

// Meter returns a function's meter, which the caller may keep. The zero Function stands for none.
func (r *Recorder) Meter(f Function) *Meter {
	if f == (Function{}) {
		return &r.unmatched
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	rec := r.records[f]
	if rec == nil {
		rec = &record{labelled: r.labelled < maxLabelled}
		if r.records[f] = rec; rec.labelled {
			r.labelled++
		}
	}
	return &rec.Meter
}

// Run keeps the history until ctx ends.
func (r *Recorder) Run(ctx context.Context) error {
	for blocking.Sleep(ctx, time.Until(time.Now().Truncate(step).Add(step))) {
		r.mu.Lock()
		r.advance(time.Now())
		r.mu.Unlock()
	}
	return nil
}

// advance drops deleted functions, and closes the present slot if its time is over. It needs mu.
func (r *Recorder) advance(now time.Time) {
	slot := slotOf(now)
	for f, rec := range r.records {
		if !r.exists(f) {
			r.drop(f, rec)
		} else if slot != r.slot {
			rec.settle(r.slot, slot)
		}
	}
	r.slot = slot
}

func (r *Recorder) drop(f Function, rec *record) {
	delete(r.records, f)
	if rec.labelled {
		r.labelled--
		return
	}
	r.departed.include(&rec.Meter)
	r.departed.waiting = 0
}

// unsettled is what was counted in the present slot.
func (rec *record) unsettled() Counts {
	counts := rec.counts()
	counts.subtract(&rec.settled)
	return counts
}

func (rec *record) settle(ended, next int64) {
	if counts := rec.unsettled(); counts != (Counts{}) {
		rec.settled.add(&counts)
		rec.history = append(rec.history, sample{ended, counts})
	}
	// Samples lie ahead after the clock was set back.
	rec.history = slices.DeleteFunc(rec.history, func(s sample) bool { return s.slot <= next-slots || s.slot >= next })
	if len(rec.history) == 0 {
		rec.history = nil
	}
}
