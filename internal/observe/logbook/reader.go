package logbook

import (
	"fmt"
	"time"

	"github.com/bivyfn/bivy/api"
)

// maxRemembered bounds the instances that a Reader tells apart.
const maxRemembered = 1 << 14

// Reader turns a series of the scheduler's pages into lines. A new scheduler
// collects again what the workers still hold; the Reader leaves out what it has
// had already, and says where lines are missing. The zero value is ready.
type Reader struct {
	last map[series]mark
	// horizon is the newest time among the lines that were omitted or whose marks were forgotten.
	horizon time.Time
	// term is that of the page that last moved the horizon. Only later terms can repeat those lines.
	term    uint64
	started bool
}

// series is the lines that are numbered together.
type series struct {
	instance string
	copies   bool
}

type mark struct {
	number uint64
	time   time.Time
}

// Lines returns what is new in a page.
func (r *Reader) Lines(page Page) []api.LogLine {
	if !r.started {
		r.started, r.last, r.horizon, r.term = true, map[series]mark{}, page.Omitted, page.Term
	}
	var lines []api.LogLine
	for _, e := range page.Entries {
		from := series{e.Instance, e.Copy}
		last, known := r.last[from]
		switch {
		case e.Number == 0:
			lines = append(lines, e.LogLine)
			continue
		case e.Number <= last.number, !known && page.Term != r.term && !e.Time.After(r.horizon):
			continue
		case known && e.Number > last.number+1:
			gap := e.LogLine
			gap.Stream, gap.Text = api.LogBivy, fmt.Sprintf("%d lines were overwritten before they were read", e.Number-last.number-1)
			lines = append(lines, gap)
		}
		r.last[from] = mark{e.Number, e.Time}
		lines = append(lines, e.LogLine)
	}
	if len(r.last) > maxRemembered {
		for _, m := range r.last {
			if m.time.After(r.horizon) {
				r.horizon = m.time
			}
		}
		clear(r.last)
		r.term = page.Term
	}
	return lines
}
