package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
)

const (
	maxAwaits        = 8
	progressInterval = 5 * time.Second
)

// settle returns once the objects answer, and prints the routes' URLs.
func (x *execution) settle(ctx context.Context, objects []api.Object, set changeset) error {
	if err := x.awaitBuilds(ctx, objects, set); err != nil {
		return err
	}
	if err := x.awaitFunctions(ctx, affectedFunctions(objects, set)); err != nil {
		return err
	}
	if err := x.client.Sync(ctx); err != nil {
		return err
	}
	if err := x.awaitTriggers(ctx, objects); err != nil {
		return err
	}
	return x.printRoutes(ctx, objects)
}

// affectedFunctions names the functions among objects, changed or not, so that
// broken code fails each time it is applied; and the other users of changed packages.
func affectedFunctions(objects []api.Object, set changeset) []string {
	names := map[string]bool{}
	for _, o := range objects {
		if o.Kind() == api.KindFunction {
			names[o.Meta().Name] = true
		}
	}
	steps := set.steps()
	for _, s := range steps {
		if p, ok := s.before.(*api.Package); ok && s.after != nil {
			for _, name := range p.Status.UsedBy {
				names[name] = true
			}
		}
	}
	for _, s := range steps {
		if s.after == nil && s.key().Kind == api.KindFunction {
			delete(names, s.key().Name)
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// awaitFunctions reports every function that fails, not just the first.
func (x *execution) awaitFunctions(ctx context.Context, names []string) error {
	var finished atomic.Int64
	var reporter sync.WaitGroup
	defer reporter.Wait()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxAwaits)
	reporter.Go(func() { x.reportWaiting(ctx, func() int { return len(names) - int(finished.Load()) }) })

	failures := make([]error, len(names))
	for i, name := range names {
		group.Go(func() error {
			defer finished.Add(1)
			f, err := x.client.AwaitFunction(ctx, name)
			switch {
			case err == nil:
				x.printLive(f)
			case ctx.Err() != nil || api.AsError(err).Unanswered():
				return err
			default:
				failures[i] = aboutFunction(name, err)
			}
			return nil
		})
	}
	return errors.Join(append([]error{group.Wait()}, failures...)...)
}

// aboutFunction makes sure that an error says which function it is about.
func aboutFunction(name string, err error) error {
	cause, subject := api.AsError(err), fmt.Sprintf("function %q", name)
	if strings.Contains(cause.Message, subject) {
		return err
	}
	return api.Errorf(cause.Code, "%s: %s", subject, cause.Message)
}

// reportWaiting says now and then what is taking time, until ctx ends.
func (x *execution) reportWaiting(ctx context.Context, waiting func() int) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	shown := map[string]string{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		x.printf("Waiting for %s to load", count(waiting(), "function"))
		status, err := x.client.Status(ctx)
		if err != nil {
			continue // The waits themselves report a server that has gone.
		}
		for _, pool := range status.Pools {
			if pool.Problem != "" && pool.Problem != shown[pool.Environment] {
				x.colourf(yellow, "Environment %q: %s", pool.Environment, pool.Problem)
				shown[pool.Environment] = pool.Problem
			}
		}
	}
}

func (x *execution) printRoutes(ctx context.Context, objects []api.Object) error {
	if !slices.ContainsFunc(objects, func(o api.Object) bool { return o.Kind() == api.KindRoute }) {
		return nil
	}
	status, err := x.client.Status(ctx)
	if err != nil {
		return err
	}
	if len(status.Routers) == 0 {
		x.notef("No router is running, so no route answers yet.")
		return nil
	}
	router := strings.TrimSuffix(status.Routers[0], "/")
	if !strings.Contains(router, "://") {
		router = "http://" + router
	}
	rows := [][]string{{"Route", "Methods", "Host", "URL"}}
	for _, o := range objects {
		if r, ok := o.(*api.Route); ok {
			rows = append(rows, []string{r.Metadata.Name, orAny(r.Spec.Methods...), orAny(r.Spec.Host), router + r.Spec.Path})
		}
	}
	x.printf("")
	x.table(rows)
	return nil
}
