package plan

import (
	"time"

	"github.com/bivyfn/bivy/internal/blocking"
)

// stage orders reconciling. A pool places the loads that its versions have asked for, and a request is
// answered only once both have had their say.
type stage int

const (
	allocationStage stage = iota
	instanceStage
	versionStage
	poolStage
	requestStage
	lastStage
)

// agenda holds the tasks to reconcile: in this step, or at a time.
type agenda struct {
	now     time.Time
	epoch   time.Time
	touched [lastStage + 1][]*task
	timers  ranking[*task]
}

// task reconciles one thing. Each run says afresh, through until, when it must run again.
type task struct {
	agenda    *agenda
	stage     stage
	reconcile func()
	touched   bool
	wakeAt    time.Time
}

func (g *agenda) newTask(s stage, reconcile func()) *task {
	return &task{agenda: g, stage: s, reconcile: reconcile}
}

func (g *agenda) setTime(now time.Time) {
	if g.now = now; g.epoch.IsZero() {
		g.epoch = now
	}
}

// rankOf orders times. Unlike UnixNano, it is not moved by a change to the wall clock.
func (g *agenda) rankOf(t time.Time) int64 { return int64(t.Sub(g.epoch)) }

// NextTick returns when the next Tick is due, if one is. Any step may change that.
func (g *agenda) NextTick() (at time.Time, due bool) {
	if t := g.timers.first(); t != nil {
		return t.wakeAt, true
	}
	return time.Time{}, false
}

func (g *agenda) touchDue() {
	for t := range g.timers.ascending() {
		if t.wakeAt.After(g.now) {
			break
		}
		t.touch()
	}
}

// settle reconciles until no task of the stages up to last is touched. An earlier stage always goes first.
func (g *agenda) settle(last stage) {
	for s := allocationStage; s <= last; {
		queue := g.touched[s]
		if len(queue) == 0 {
			s++
			continue
		}
		t := queue[0]
		if queue[0], g.touched[s] = nil, queue[1:]; len(queue) == 1 {
			g.touched[s] = queue[:0]
		}
		t.run()
		s = allocationStage
	}
}

func (t *task) run() {
	if t.touched, t.wakeAt = false, (time.Time{}); t.reconcile != nil {
		t.reconcile()
		t.agenda.timers.keep(t, t.reconcile != nil && !t.wakeAt.IsZero(), t.agenda.rankOf(t.wakeAt))
	}
}

// touch has the task reconciled before the step ends.
func (t *task) touch() {
	if !t.touched {
		t.touched = true
		t.agenda.touched[t.stage] = append(t.agenda.touched[t.stage], t)
	}
}

// until reports whether a time is still ahead, and if so has the task reconciled then. Only the task's own run calls it.
func (t *task) until(at time.Time) bool {
	if !t.agenda.now.Before(at) {
		return false
	}
	if t.wakeAt.IsZero() || at.Before(t.wakeAt) {
		t.wakeAt = at
	}
	return true
}

func (t *task) close() {
	t.reconcile = nil
	t.agenda.timers.remove(t)
}

// attempt follows a request that is sent one at a time, and again until it succeeds.
type attempt struct {
	inFlight  bool
	failures  int
	notBefore time.Time
}

// due reports whether the request may be sent now.
func (a *attempt) due(t *task) bool { return !a.inFlight && !t.until(a.notBefore) }

// failed backs off, with jitter so that requests that failed together do not return together.
func (c *Core) failed(a *attempt, doing string, err error) {
	if a.failures == 0 {
		c.warn(doing+" failed; retrying", "error", err)
	}
	c.backOff(a)
}

func (c *Core) backOff(a *attempt) {
	a.inFlight = false
	a.failures++
	delay := blocking.Remote.Delay(a.failures)
	a.notBefore = c.now.Add(delay/2 + time.Duration(c.random.Int64N(int64(delay))))
}
