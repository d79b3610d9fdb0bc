package deliver

import (
	"slices"
	"time"
)

// narrowFor is how long a limiter that has no calls keeps a lowered width.
const narrowFor = 10 * time.Second

// limiter decides which of the calls to one version of a function may run. Calls in one
// process die together, so it runs suspects alone, and fewer at a time after a crash.
// It does no I/O and reads no clock.
type limiter struct {
	// width is how many calls may run at once, or 0 for any number.
	width   int
	running int
	// reserved says that the running call must stay alone.
	reserved bool
	waiting  []*permit

	// started numbers the calls. Those up to narrowedAt began before the width last fell.
	started, narrowedAt uint64
	// answers counts towards the next widening.
	answers             int
	lastAnswer, lastEnd time.Time
}

// permit is one call's place in a limiter.
type permit struct {
	// alone asks for the limiter to itself, and urgent to go before those that wait.
	alone, urgent bool
	// admitted is closed when the call may start.
	admitted chan struct{}

	number uint64
	began  time.Time
	// joined says that another call was running when this one began.
	joined bool
}

// capacity is what a function can take, by its settings.
type capacity struct {
	// concurrency is the calls that share an instance, and room those that all instances take together.
	concurrency, room int
	timeout           time.Duration
}

func (l *limiter) enter(t *permit, now time.Time) {
	if l.spent(now) {
		l.width = 0
	}
	if t.urgent {
		l.waiting = slices.Insert(l.waiting, 0, t)
	} else {
		l.waiting = append(l.waiting, t)
	}
	l.admit(now)
}

// admit keeps the order of those that wait, so that a call that must run alone gets its turn.
func (l *limiter) admit(now time.Time) {
	for len(l.waiting) > 0 {
		t := l.waiting[0]
		if l.running > 0 && (t.alone || l.reserved || l.width != 0 && l.running >= l.width) {
			return
		}
		l.started++
		t.number, t.began, t.joined = l.started, now, l.running > 0
		l.waiting, l.running, l.reserved = l.waiting[1:], l.running+1, t.alone
		close(t.admitted)
	}
}

// leave takes out a call that has ended, or was never made.
func (l *limiter) leave(t *permit, now time.Time) {
	if t.number == 0 {
		l.waiting = slices.DeleteFunc(l.waiting, func(other *permit) bool { return other == t })
	} else {
		l.running, l.reserved = l.running-1, false
	}
	l.admit(now)
}

// record notes how a running call ended, and reports whether another call may be to blame.
func (l *limiter) record(t *permit, outcome Outcome, c capacity, now time.Time) (shared bool) {
	accompanied := t.joined || l.started != t.number
	switch outcome {
	case Unreached:
		return false
	case Crashed:
		shared = accompanied
		if !shared && t.alone {
			l.width = 0 // the cause was this call, and not the number of calls
		} else if l.running > 1 && t.number > l.narrowedAt {
			l.narrow(c)
		}
	case TimedOut:
		// One call can block a whole process. It has not, if others were answered late in this one's time.
		midway := now.Add(-c.timeout / 2) // its time began when it got an instance, not when it was admitted
		otherUnanswered := l.running > 1 || l.lastEnd.After(t.began) && l.lastEnd.After(l.lastAnswer)
		shared = accompanied && otherUnanswered && l.lastAnswer.Before(midway)
	default:
		if l.lastAnswer = now; !t.alone {
			l.widen(c)
		}
	}
	l.lastEnd = now
	return shared
}

// narrow halves the calls at once. If it has done so before, it takes it that one instance cannot bear its share.
func (l *limiter) narrow(c capacity) {
	calls := l.running
	if l.width != 0 {
		calls = min(calls, l.width, c.concurrency)
	}
	l.width, l.narrowedAt, l.answers = max(calls/2, 1), l.started, 0
}

// widen adds a quarter for each round of answers.
func (l *limiter) widen(c capacity) {
	if l.answers++; l.width == 0 || l.answers < l.width {
		return
	}
	if l.width, l.answers = l.width+max(l.width/4, 1), 0; l.width >= c.room {
		l.width = 0
	}
}

// spent reports whether a new limiter would do as well as this one.
func (l *limiter) spent(now time.Time) bool {
	return l.running == 0 && len(l.waiting) == 0 && (l.width == 0 || now.Sub(l.lastEnd) > narrowFor)
}
