package scheduler

import (
	"cmp"
	"time"

	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/release"
)

// startFailed backs a pool off, unless its environment has changed since the attempt.
func (s *Scheduler) startFailed(p *pool, digest, cause string, now time.Time) {
	if digest != p.digest || s.ctx.Err() != nil {
		return
	}
	if p.failures == 0 {
		p.broken = breakage{}
		s.log.Warn("pool is failing", "namespace", p.key.Namespace, "environment", p.key.Name, "error", cause)
	}
	p.failures++
	p.failure, p.failedAt = release.Shorten(cause), now
	p.retryAt = now.Add(retryDelay(250*time.Millisecond, p.failures))
}

func (p *pool) blocked() nomadjob.Blockage {
	for _, a := range p.allocations {
		if a.blockage.Reason != "" && !a.outdated() {
			return a.blockage
		}
	}
	return nomadjob.Blockage{}
}

// coming counts the allocations that Nomad has placed and that are still starting.
func (p *pool) coming() (n int) {
	for _, a := range p.allocations {
		if a.startedAt.IsZero() && a.worker.Address != "" {
			n++
		}
	}
	return n
}

func (p *pool) problem() string { return cmp.Or(p.blocked().Reason, p.failure) }

// hopeless returns why a load that has waited since a time is unlikely to get room, or "".
func (p *pool) hopeless(since, now time.Time) string {
	if p.lastPlaced.After(since) {
		since = p.lastPlaced
	}
	blocked := p.blocked()
	patience := 3 * time.Second
	if blocked.Exhausted {
		patience = 20 * time.Second // for evictions and surplus allocations to make room
	}
	switch {
	case p.job == nil, p.failures >= 2 && p.failedAt.After(since):
		return p.failure
	case p.coming() == 0 && now.Sub(since) >= patience:
		return blocked.Reason
	}
	return ""
}
