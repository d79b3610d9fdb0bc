package router

import "time"

const (
	// A streamed body may be waited for this long at first. Each byte adds time, up to maxPause.
	firstPause, maxPause = 5 * time.Second, 10 * time.Second
	// leastPause is left to a body that has spent its first pause in the queue.
	leastPause = time.Second
	// minRate is the bytes that add a second.
	minRate = 256
)

// pace decides how long a body that holds a slot may keep the router waiting.
// Time in which the function does not read is not counted.
type pace struct {
	allowance time.Duration
	// exempt, if set, reports whether a body under minRate may go on for as long as it does not stall.
	exempt func() bool
}

// newPace counts the time since the call came, in which its body could have been sent.
func newPace(queued time.Duration) pace { return pace{allowance: max(firstPause-queued, leastPause)} }

// took accounts for n bytes that were waited for.
func (p *pace) took(n int, waited time.Duration) {
	p.allowance = min(max(p.allowance-waited, 0)+time.Duration(n)*time.Second/minRate, maxPause)
	if n > 0 && p.allowance < maxPause && p.exempt != nil && p.exempt() {
		p.allowance = maxPause
	}
}

func (x *exchange) newPace() pace {
	p := newPace(time.Since(x.started))
	if x.length < 0 {
		// Its sender may be making it as it goes, which harms nobody while no call waits.
		p.exempt = x.queue.noneWaiting
	}
	return p
}

func (q *queue) noneWaiting() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiters.Len() == 0
}
