package plan

import (
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
)

// backlog is one router's latest count of calls that have no slot.
type backlog struct {
	router  string
	waiting int
	known   []string
	expires time.Time
}

// unserved counts the waiting calls that are left once the routers have tried
// the ready instances that they do not know yet.
func unserved(backlogs []backlog, ready []string, concurrency int) int {
	total := 0
	taken := make([]int, len(ready))
	for _, b := range backlogs {
		for i := 0; i < len(ready) && b.waiting > 0; i++ {
			if !slices.Contains(b.known, ready[i]) {
				share := min(b.waiting, concurrency-taken[i])
				taken[i] += share
				b.waiting -= share
			}
		}
		total += b.waiting
	}
	return total
}

// census is what decides how many more instances a version needs.
type census struct {
	scaling api.Scaling
	// floor is how many instances must exist even without calls.
	floor int
	// current and outdated count the ready instances. Each outdated one needs a replacement.
	current, outdated int
	loading           int
	// stopping counts those that still finish calls. They count against max, or
	// an overloaded function that has its instances replaced would multiply.
	stopping int
	unserved int
	// proven is false for code that has not loaded yet, or failed last time.
	proven bool
}

func (c census) loadsNeeded() int {
	target := c.current + c.outdated + ceilDiv(c.unserved, c.scaling.Concurrency)
	target = min(max(target, c.floor), c.scaling.Max)
	loads := target - c.current - c.loading
	// A roll may go one over, so that a broken environment never costs a working instance.
	limit := c.scaling.Max + min(c.outdated, 1)
	loads = min(loads, limit-c.current-c.outdated-c.loading-c.stopping)
	if !c.proven {
		// Broken code may use up one allocation at a time, never the pool.
		loads = min(loads, 1-c.loading)
	}
	return max(loads, 0)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
