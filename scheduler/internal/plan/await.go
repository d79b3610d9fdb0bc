package plan

import (
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/release"
)

const (
	// maxLoadTries is how many loads in a row may fail, through no fault of the code, before a deployer is told.
	maxLoadTries = 6
	// awaitInterval is how often a deployer looks again, since a pool's troubles touch none of its functions.
	awaitInterval = 500 * time.Millisecond
)

// deployment is an Await, and the load that it has asked for.
type deployment struct {
	task    *task
	version *version
	since   time.Time
}

func (e Await) apply(c *Core) {
	d := &deployment{}
	d.task = c.newTask(requestStage, func() {
		if done, err := c.advance(d, e.Function); done || err != nil {
			c.answer(Answer{ID: e.ID, Err: err})
		} else {
			d.task.until(c.now.Add(awaitInterval))
		}
	})
	d.task.touch()
	c.awaits.add(e.Function, d.task)
	c.requests[e.ID] = &request{d.task, func() {
		c.awaits.remove(e.Function, d.task)
		d.letGo()
	}}
}

func (d *deployment) letGo() {
	if v := d.version; v != nil {
		v.deployers--
		v.task.touch()
	}
}

func (c *Core) touchAwaits(function api.Key) {
	for _, t := range c.awaits[function].sorted() {
		t.touch()
	}
}

func (c *Core) advance(d *deployment, key api.Key) (done bool, err error) {
	f := c.functions[key]
	if f == nil {
		return false, api.Errorf(api.ErrorNotFound, "%s", key)
	}
	pkg := c.packageOf(f)
	switch built := pkg != nil && f.Spec.RolledBackTo == 0; {
	case built && release.BuildOutdated(pkg, c.environment(environmentKey(key.Namespace, pkg.Spec.Environment)), nil):
		return false, nil
	case built && pkg.Status.Build == api.BuildFailed:
		return false, api.Errorf(api.ErrorBuildFailed, "%s: %s", api.KeyOf(pkg), pkg.Status.BuildError)
	case f.unwritable != nil:
		return false, f.unwritable
	case f.target == 0:
		return false, nil
	}
	if _, unwritten := f.outcomes[f.target]; unwritten {
		c.writeRelease(f, 0)
		return false, nil
	}
	def := f.Status.Version(f.target)
	if def.State == api.VersionLoaded && f.Status.Live == f.target {
		return true, nil
	}
	if err := c.checkEnvironment(f, def); err != nil {
		return false, err
	}
	return false, c.followTrial(d, f)
}

// followTrial has the function's target loaded, and fails once that has or will.
func (c *Core) followTrial(d *deployment, f *function) error {
	v := d.version
	if id := f.versionID(f.target); v == nil || v.id != id {
		d.letGo()
		v = c.version(id)
		d.version, d.since = v, c.now
		v.deployers++
		// The deployer may have mended the cause, so no backoff applies.
		v.retryAt, v.pool.retryAt = time.Time{}, time.Time{}
		v.beginTrial()
		v.pool.task.touch()
		d.task.touch() // to see what the pool makes of it
		return nil
	}
	if v.failing() && v.failedAt.After(d.since) && (v.latest == codeFailed || v.failures >= maxLoadTries) {
		return v.failure
	}
	if v.state != onTrial {
		v.beginTrial()
	}
	if cause := v.pool.hopeless(d.since, c.now); v.queued > 0 && cause != "" {
		c.noteError(v.id, cause)
		return api.Errorf(api.ErrorUnavailable, "%s has no allocation to load into: %s", v.pool.key, cause)
	}
	return nil
}
