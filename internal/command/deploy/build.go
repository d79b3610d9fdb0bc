package deploy

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/command/changeset"
	"github.com/bivyfn/bivy/internal/command/console"
)

const buildPollInterval = 200 * time.Millisecond

// logCursor prints each line of a build's log once, from snapshots of its end.
type logCursor struct {
	print   func(format string, args ...any)
	buildID string
	attempt int
	// printed counts bytes from the start of the log.
	printed int64
}

func (c *logCursor) advance(status *api.PackageStatus, last bool) {
	if status.BuildID != c.buildID || status.BuildAttempts != c.attempt {
		if c.printed > 0 {
			c.print("[the build has started again]")
		}
		c.buildID, c.attempt, c.printed = status.BuildID, status.BuildAttempts, 0
	}
	if missed := status.BuildLogStart - c.printed; missed > 0 {
		c.print("[%d bytes of the log were not kept]", missed)
		c.printed = status.BuildLogStart
	}
	for line := range strings.Lines(status.BuildLog[min(c.printed-status.BuildLogStart, int64(len(status.BuildLog))):]) {
		if last || strings.HasSuffix(line, "\n") {
			c.printed += int64(len(line))
			// A progress bar redraws its line; only the last state is worth showing.
			line = strings.TrimRight(line, "\r\n")
			c.print("%s", line[strings.LastIndex(line, "\r")+1:])
		}
	}
}

// PrintBuildLog prints what is kept of a build's log.
func (d *Deployer) PrintBuildLog(status *api.PackageStatus) {
	(&logCursor{print: d.Printf}).advance(status, true)
}

// FollowBuild prints a package's log until its build has ended.
func (d *Deployer) FollowBuild(ctx context.Context, name string) error {
	return d.followBuild(ctx, name, &logCursor{print: d.Printf})
}

func (d *Deployer) followBuild(ctx context.Context, name string, cursor *logCursor) error {
	for nextNote := time.Now().Add(progressInterval); ; {
		p, err := d.client.Packages().Get(ctx, name)
		if err != nil {
			return err
		}
		failed := p.Status.Build == api.BuildFailed
		cursor.advance(&p.Status, failed || p.Status.Ready())
		switch {
		case failed:
			return api.Errorf(api.ErrorBuildFailed, "%s: %s", api.KeyOf(p), p.Status.BuildError)
		case p.Status.Ready():
			return nil
		case p.Status.Build == api.BuildPending && time.Now().After(nextNote):
			d.Notef("The build of %s waits for its turn, or for a server with the builder role", api.KeyOf(p))
			nextNote = time.Now().Add(6 * progressInterval)
		}
		if !blocking.Sleep(ctx, buildPollInterval) {
			return ctx.Err()
		}
	}
}

// awaitBuilds follows the builds among objects, and reports all that fail. It
// shows the log of those that are new, unfinished or failed. unbuilt names the functions
// of the failed ones. If it could not follow a build to its end, ended is false.
func (d *Deployer) awaitBuilds(ctx context.Context, objects []api.Object, set changeset.Set) (unbuilt []string, ended bool, err error) {
	// before has each package as it was: empty if it is new, and nil if it is not changed.
	before := map[string]*api.Package{}
	for _, o := range objects {
		if p, ok := o.(*api.Package); ok && p.Spec.Deployment == nil {
			before[p.Metadata.Name] = nil
		}
	}
	for _, s := range set.Steps() {
		if p, ok := s.After.(*api.Package); ok && p.Spec.Deployment == nil {
			old, _ := s.Before.(*api.Package)
			before[p.Metadata.Name] = cmp.Or(old, &api.Package{})
		}
	}
	names := slices.Sorted(maps.Keys(before))
	failures, users := make([]error, len(names)), make([][]string, len(names))
	var group errgroup.Group
	group.SetLimit(maxAwaits)
	for i, name := range names {
		group.Go(func() error {
			p, err := d.client.Packages().Get(ctx, name)
			if err != nil {
				return err
			}
			// Not every change to a package starts a build: a new project name does not.
			old := before[name]
			changed := old != nil && (old.Status.BuildID != p.Status.BuildID || old.Status.Build != p.Status.Build)
			switch {
			case p.Status.Ready() && !changed:
				return nil
			case p.Status.Build == api.BuildFailed && !changed:
				d.Printf("The last build of package %q failed:", name)
			default:
				d.Printf("Building package %q", name)
			}
			err = d.followBuild(ctx, name, &logCursor{print: func(format string, args ...any) {
				d.Printf("  %s | "+format, append([]any{name}, args...)...)
			}})
			if err == nil {
				d.Colourf(console.Green, "Built package %q", name)
			}
			if !api.HasCode(err, api.ErrorBuildFailed) {
				return err
			}
			if failures[i], users[i] = err, p.Status.UsedBy; !changed {
				d.Notef("To try the same source again: bivy package rebuild %s", name)
			}
			return nil
		})
	}
	err = group.Wait()
	return slices.Concat(users...), err == nil, errors.Join(append([]error{err}, failures...)...)
}
