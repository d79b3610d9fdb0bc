package deliver

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// process is one instance, which dies if it holds a poisonous event or more than it bears.
type process struct {
	limiter limiter
	policy  Policy
	size    capacity
	bears   int
	now     time.Time
}

type event struct {
	Progress
	poisonous bool
	permit    *permit
	end       verdict
}

// run takes all events to their ends, in rounds, and returns the most that were answered at once.
func (p *process) run(events []*event) (widest int) {
	enter := func(e *event) {
		e.permit = &permit{alone: e.mustRunAlone(), admitted: make(chan struct{})}
		p.limiter.enter(e.permit, p.now)
	}
	for _, e := range events {
		enter(e)
	}
	for events = slices.Clone(events); len(events) > 0; p.now = p.now.Add(time.Second) {
		running := slices.DeleteFunc(slices.Clone(events), func(e *event) bool { return e.permit.number == 0 })
		outcome := Crashed
		if len(running) <= p.bears && !slices.ContainsFunc(running, func(e *event) bool { return e.poisonous }) {
			outcome, widest = Succeeded, max(widest, len(running))
		}
		for _, e := range running {
			e.Progress, e.end = p.policy.judge(e.Progress, attempt{outcome: outcome, shared: p.limiter.record(e.permit, outcome, p.size, p.now), ended: p.now})
		}
		for _, e := range running {
			if p.limiter.leave(e.permit, p.now); e.end == repeat || e.end == retry {
				enter(e)
			}
		}
		events = slices.DeleteFunc(events, func(e *event) bool { return e.Attempts > 0 && (e.end == finish || e.end == giveUp) })
	}
	return widest
}

func healthy(n int) (events []*event) {
	for range n {
		events = append(events, &event{})
	}
	return events
}

func TestCrashesAreChargedToTheGuiltyAndTheWidthRecovers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		concurrency := rapid.IntRange(2, 32).Draw(t, "concurrency")
		p := &process{
			policy: Policy{Retries: rapid.IntRange(0, 3).Draw(t, "retries")}, size: capacity{concurrency, concurrency, time.Minute},
			bears: rapid.IntRange(1, concurrency).Draw(t, "bears"), now: time.Unix(1e9, 0),
		}
		events := healthy(rapid.IntRange(1, 100).Draw(t, "events"))
		for _, e := range events {
			e.poisonous = rapid.IntRange(0, 9).Draw(t, "kind") == 9
		}
		p.run(events)
		for _, e := range events {
			if e.poisonous {
				require.Equal(t, giveUp, e.end)
			} else {
				require.Equal(t, finish, e.end)
				require.Zero(t, e.Failures)
			}
		}
		if p.bears = 1000; rapid.Bool().Draw(t, "idle") {
			p.now = p.now.Add(2 * narrowFor)
			require.Equal(t, concurrency, p.run(healthy(concurrency)))
		} else {
			require.GreaterOrEqual(t, p.run(healthy(10*concurrency)), concurrency)
		}
	})
}

func TestATimeoutIsSharedOnlyIfTheWholeProcessWentSilent(t *testing.T) {
	// Another call runs from second 0 to otherEnd. The timeout is 10 s, and comes on top of any wait for an instance.
	for name, c := range map[string]struct {
		other                Outcome
		otherEnd, begin, end int64
		shared               bool
	}{
		"both time out":                           {TimedOut, 9, 0, 10, true},
		"the other is answered late":              {Succeeded, 9, 0, 10, false},
		"the other is answered early":             {Succeeded, 1, 0, 10, false},
		"it joins a blocked process near the end": {TimedOut, 10, 9, 19, true},
	} {
		var l limiter
		size, slow, other := capacity{2, 2, 10 * time.Second}, &permit{admitted: make(chan struct{})}, &permit{admitted: make(chan struct{})}
		l.enter(other, time.Unix(0, 0))
		l.enter(slow, time.Unix(c.begin, 0))
		l.record(other, c.other, size, time.Unix(c.otherEnd, 0))
		l.leave(other, time.Unix(c.otherEnd, 0))
		require.Equal(t, c.shared, l.record(slow, TimedOut, size, time.Unix(c.end, 0)), name)
	}
}

func TestAnswersFromBeforeACallHadAnInstanceDoNotBlameIt(t *testing.T) {
	var l limiter
	var permits [3]*permit
	for n := range permits {
		permits[n] = &permit{admitted: make(chan struct{})}
		l.enter(permits[n], time.Unix(0, 0))
	}
	size := capacity{3, 3, 10 * time.Second}
	l.record(permits[0], Succeeded, size, time.Unix(30, 0))
	l.leave(permits[0], time.Unix(30, 0))
	require.True(t, l.record(permits[1], TimedOut, size, time.Unix(40, 0)))
}
