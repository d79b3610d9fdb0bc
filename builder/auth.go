package builder

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/builder/internal/protocol"
	"github.com/bivyfn/bivy/internal/access"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

// digestPoll is how often the manager looks for a digest that Nomad has yet to log.
var digestPoll = blocking.Backoff{First: 50 * time.Millisecond, Max: 50 * time.Millisecond}

var errNotABuild = api.Errorf(api.ErrorNotAuthorized, "the token is not that of a running build")

// taskAuth tells an attempt's task from others who have read its payload.
type taskAuth struct {
	// dispatched is closed once job is set.
	dispatched chan struct{}
	job        nomadjob.Ref

	mu sync.Mutex
	// line is read before the task gets its order, and so before a build could rewrite it.
	line string
	// waived is set if Nomad has no ACLs, so that nothing is closed to anyone.
	waived bool
}

// check fails as unavailable while Nomad does not show the task's output, and the task then asks again.
func (a *taskAuth) check(ctx context.Context, jobs *jobs, token string) error {
	ctx, cancel := context.WithTimeout(ctx, briefRequest)
	defer cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.line == "" && !a.waived {
		if err := digestPoll.Do(ctx, func() error { return a.learn(ctx, jobs) }, nil); err != nil {
			return api.Errorf(api.ErrorUnavailable, "the server cannot read the build's output through Nomad: %.300v", err)
		}
	}
	if !a.waived && a.line != protocol.DigestLine(token) {
		return errNotABuild
	}
	return nil
}

func (a *taskAuth) learn(ctx context.Context, jobs *jobs) error {
	enabled, err := access.Enabled(ctx, jobs.config.Nomad)
	if a.waived = err == nil && !enabled; a.waived {
		return nil
	}
	select {
	case <-a.dispatched:
	case <-ctx.Done():
		return ctx.Err()
	}
	allocation, err := jobs.allocation(ctx, a.job)
	if allocation == nil {
		return errors.Join(errors.New("it has no allocation"), err)
	}
	line, err := jobs.client.FirstLine(ctx, a.job, allocation.ID, nomadjob.BuildTask)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(line, protocol.DigestPrefix) {
		return errors.New("its first line is no digest")
	}
	a.line = line
	return nil
}
