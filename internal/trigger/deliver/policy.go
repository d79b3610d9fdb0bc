package deliver

import (
	"time"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	firstPause = time.Second
	// LongestPause bounds the wait between two attempts.
	LongestPause = 5 * time.Minute

	firstRefusalPause, longestRefusalPause = 50 * time.Millisecond, 2 * time.Second

	// strikesToRunAlone is 2, so that the loss of a node does not make all its calls run one by one.
	strikesToRunAlone = 2
	// timeoutsToSpread is over how many timeouts the retries of calls that time out together are spread.
	timeoutsToSpread = 4
)

// Policy says how long to go on with an event.
type Policy struct {
	// Retries is how many failures may be followed by another attempt.
	Retries int
	// Once says that a call that may have reached the function is never repeated.
	Once bool
	// Deadline, unless it is zero, ends the wait for a function that cannot be reached.
	Deadline time.Time
}

// Progress is what has become of an event so far.
type Progress struct {
	// Attempts counts the calls that may have reached the function, and Failures those that used up a retry.
	Attempts, Failures int
	// Strikes counts towards running alone.
	Strikes int
	// Next is the earliest time for another attempt.
	Next time.Time
	// refusals counts the latest calls in a row that did not reach the function.
	refusals int
}

func (p Progress) mustRunAlone() bool { return p.Strikes >= strikesToRunAlone }

// verdict is what follows an attempt.
type verdict int

const (
	finish verdict = iota
	// repeat is another attempt that uses up no retry.
	repeat
	retry
	giveUp
)

// attempt is what the policy knows of one call.
type attempt struct {
	outcome Outcome
	// shared says that another call may have caused a crash or a timeout.
	shared bool
	ended  time.Time
	took   time.Duration
	// jitter, from 0 to 1, keeps events that failed together from coming back together.
	jitter float64
}

func (p Policy) judge(at Progress, a attempt) (Progress, verdict) {
	if a.outcome == Unreached {
		at.refusals++
		at.Next = a.ended.Add(pause(firstRefusalPause, longestRefusalPause, at.refusals, a.jitter))
		if !p.Deadline.IsZero() && at.Next.After(p.Deadline) {
			return at, giveUp
		}
		return at, repeat
	}
	at.Attempts, at.refusals, at.Next = at.Attempts+1, 0, time.Time{}
	switch {
	case a.outcome == Succeeded:
		return at, finish
	case a.outcome == Rejected || p.Once:
		return at, giveUp
	case a.shared && a.outcome == Crashed:
		at.Strikes++
		return at, repeat
	// A call that hangs alone holds up the function for its whole timeout, so that is kept for the last attempt.
	case a.shared && a.outcome == TimedOut && at.Failures >= p.Retries:
		at.Strikes = strikesToRunAlone
		return at, repeat
	}
	if at.Failures, at.Strikes = at.Failures+1, 0; a.outcome == Crashed {
		at.Strikes = strikesToRunAlone
	}
	if at.Failures > p.Retries {
		return at, giveUp
	}
	wait := pause(firstPause, LongestPause, at.Failures, a.jitter)
	// One of these calls may block the process for a whole timeout. With the usual jitter, the others would meet it each time.
	if a.shared && a.outcome == TimedOut && at.Failures > 1 {
		wait += time.Duration(a.jitter * float64(min(timeoutsToSpread*a.took, LongestPause-wait)))
	}
	at.Next = a.ended.Add(wait)
	return at, retry
}

// keepTrying sets the next attempt of an event that would be given up on, had its dead letter a place.
func keepTrying(at Progress, a attempt) Progress {
	at.Next = a.ended.Add(pause(firstPause, LongestPause, at.Failures, a.jitter))
	if a.outcome == Rejected || a.outcome == Unreached {
		at.Next = a.ended.Add(LongestPause)
	}
	return at
}

// pause is the nth, from 1, of waits that double. Jitter adds up to a quarter.
func pause(first, longest time.Duration, n int, jitter float64) time.Duration {
	d := blocking.Backoff{First: first, Max: longest}.Delay(max(n, 1))
	return min(d+time.Duration(jitter*float64(d/4)), longest)
}
