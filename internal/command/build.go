package command

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

const buildPollInterval = 200 * time.Millisecond

var buildLogsCommand = command{
	name:     "package logs",
	synopsis: "Show a package's build log",
	usage:    "NAME",
	details:  "With -f, follows the build to its end, and exits 1 if it fails.",
	example:  "bivy pkg logs -f shop",
	setup: func(f *flagSet) runFunc {
		follow, asJSON := f.Bool("f", false, "Follow the build until it ends."), f.json()
		return func(ctx context.Context, x *execution) error {
			if *follow && *asJSON {
				return usagef("-f cannot be combined with -json")
			}
			if *follow {
				return x.followBuild(ctx, x.args[0], &logCursor{print: x.printf})
			}
			p, err := x.client.Packages().Get(ctx, x.args[0])
			if err != nil {
				return err
			}
			return show(x, &p.Status, nil, *asJSON, func(status *api.PackageStatus) {
				(&logCursor{print: x.printf}).advance(status, true)
				x.notef("%s", describeBuild(status))
			})
		}
	},
}

var rebuildCommand = command{
	name:     "package rebuild",
	synopsis: "Build a package again",
	usage:    "NAME",
	details:  "Its functions move to the new build if that succeeds, and keep the old one if not.",
	example:  "bivy pkg rebuild shop",
	setup: func(f *flagSet) runFunc {
		detach := f.Bool("detach", false, "Return without waiting for the build.")
		return func(ctx context.Context, x *execution) error {
			p, err := x.client.RebuildPackage(ctx, x.args[0])
			if err != nil || *detach {
				return err
			}
			return x.settle(ctx, []api.Object{p}, changeset{{{before: p, after: p}}})
		}
	},
}

func describeBuild(status *api.PackageStatus) string {
	switch status.Build {
	case api.BuildNone:
		return "The package has code that is ready to run, so nothing is built."
	case api.BuildFailed:
		return "The last build failed: " + status.BuildError
	case api.BuildSucceeded:
		return "The last build succeeded."
	}
	return "The build is " + string(status.Build) + "."
}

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

// followBuild prints a package's log until its build has ended.
func (x *execution) followBuild(ctx context.Context, name string, cursor *logCursor) error {
	for nextNote := time.Now().Add(progressInterval); ; {
		p, err := x.client.Packages().Get(ctx, name)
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
			x.notef("The build of %s waits for its turn, or for a server with the builder role", api.KeyOf(p))
			nextNote = time.Now().Add(6 * progressInterval)
		}
		if !blocking.Sleep(ctx, buildPollInterval) {
			return ctx.Err()
		}
	}
}

// awaitBuilds follows the builds among objects, and reports all that fail. It
// shows the log of those that are new, unfinished or failed.
func (x *execution) awaitBuilds(ctx context.Context, objects []api.Object, set changeset) error {
	changed := map[string]bool{}
	for _, o := range objects {
		if p, ok := o.(*api.Package); ok && p.Spec.Deployment == nil {
			changed[p.Metadata.Name] = false
		}
	}
	for _, s := range set.steps() {
		if p, ok := s.after.(*api.Package); ok && p.Spec.Deployment == nil {
			changed[p.Metadata.Name] = true
		}
	}
	names := slices.Sorted(maps.Keys(changed))
	failures := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(maxAwaits)
	for i, name := range names {
		group.Go(func() error {
			switch p, err := x.client.Packages().Get(ctx, name); {
			case err != nil || p.Status.Ready() && !changed[name]:
				return err
			case p.Status.Build == api.BuildFailed && !changed[name]:
				x.printf("The last build of package %q failed:", name)
			default:
				x.printf("Building package %q", name)
			}
			failures[i] = x.followBuild(ctx, name, &logCursor{print: func(format string, args ...any) {
				x.printf("  %s | "+format, append([]any{name}, args...)...)
			}})
			if failures[i] == nil {
				x.colourf(green, "Built package %q", name)
			} else if !changed[name] && api.HasCode(failures[i], api.ErrorBuildFailed) {
				x.notef("To try the same source again: bivy package rebuild %s", name)
			}
			return nil
		})
	}
	return errors.Join(append([]error{group.Wait()}, failures...)...)
}
