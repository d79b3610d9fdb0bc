package plan

import (
	"maps"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
)

// outcomeDelay keeps the write that follows a cold call, which nobody waits for, out of the call's way.
const outcomeDelay = 100 * time.Millisecond

// releaseWriter has functions' statuses written, one batch at a time.
type releaseWriter struct {
	task *task
	// due holds the functions whose status may need a write. The batch goes at sendAt.
	due    ranking[*function]
	sendAt time.Time

	batch attempt
	// unanswered counts what is left of the batch, and written what was written.
	unanswered, written int
}

// writeRelease has a function's status brought up to date within a delay.
func (c *Core) writeRelease(f *function, delay time.Duration) {
	w := &c.releases
	if at := c.now.Add(delay); w.due.len() == 0 || at.Before(w.sendAt) {
		w.sendAt = at
	}
	w.due.set(f, 0)
	w.task.touch()
}

// recordOutcome has the result of a load written to the function's status.
func (c *Core) recordOutcome(v *version, result release.Outcome) {
	f := c.owner(v.id)
	if f == nil {
		return
	}
	def := f.Status.Version(v.id.Number)
	_, pending := f.outcomes[v.id.Number]
	promotes := v.id.Number == f.candidate() && result.State == api.VersionLoaded
	if def == nil || !pending && !promotes && result.RecordedIn(def) {
		return
	}
	if f.outcomes == nil {
		f.outcomes = map[int]release.Outcome{}
	}
	f.outcomes[v.id.Number] = result
	if v.state == onTrial {
		c.writeRelease(f, 0)
	} else {
		c.writeRelease(f, outcomeDelay)
	}
}

func (c *Core) reconcileReleases() {
	w := &c.releases
	if w.due.len() == 0 || !w.batch.due(w.task) || w.task.until(w.sendAt) {
		return
	}
	var batch []Release
	for w.due.len() > 0 && len(batch) < api.MaxBatch {
		f := w.due.first()
		if w.due.remove(f); len(f.outcomes) > 0 || release.Due(f.Function, c.packageOf(f)) {
			batch = append(batch, Release{f.key, f.Metadata.UID, maps.Clone(f.outcomes)})
		}
	}
	if len(batch) > 0 {
		w.batch.inFlight, w.unanswered, w.written = true, len(batch), 0
		c.emit(WriteReleases{batch})
	}
}

func (e ReleaseWritten) apply(c *Core) {
	w := &c.releases
	if w.unanswered--; e.Err == nil {
		w.written++
	}
	switch {
	case w.unanswered > 0:
	case w.written > 0:
		w.batch = attempt{}
	default:
		c.backOff(&w.batch)
	}
	w.task.touch()

	f := c.functions[e.Function]
	if f == nil || f.Metadata.UID != e.UID {
		return
	}
	switch {
	case e.Err == nil:
		maps.DeleteFunc(f.outcomes, func(number int, result release.Outcome) bool { return e.Outcomes[number] == result })
		c.tryCandidate(f)
	case api.HasCode(e.Err, api.ErrorSizeLimitExceeded):
		f.unwritable, f.errorVersion = e.Err, 0
		f.lastError = &api.Failure{Time: c.now, Message: "recording its versions: " + api.AsError(e.Err).Message}
	default:
		c.writeRelease(f, 0)
	}
	c.touchAwaits(f.key)
}
