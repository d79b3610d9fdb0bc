package proc_test

import (
	"context"
	"errors"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

// sleepers starts real processes for a Spare, and tells of each.
type sleepers struct {
	*proc.Spare[*proc.Child]
	started chan *proc.Child
	// fail and block affect the starts that follow.
	fail, block atomic.Bool
	warnings    runtimestest.Log
}

func openSleepers(t *testing.T, shared bool) (*sleepers, *proc.Child) {
	s := &sleepers{started: make(chan *proc.Child, 10)}
	start := func(ctx context.Context, _ bool) (*proc.Child, error) {
		if s.fail.Load() {
			return nil, errors.New("no interpreter")
		}
		child, err := proc.Start(exec.Command("sleep", "600"))
		if err != nil {
			return nil, err
		}
		block := s.block.Load()
		if s.started <- child; block {
			<-ctx.Done()
		}
		return child, nil
	}
	var err error
	s.Spare, err = proc.OpenSpare(t.Context(), proc.SpareConfig[*proc.Child]{
		Start: start, Shared: shared, Logger: hclog.New(&hclog.LoggerOptions{Output: &s.warnings}),
	})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s, <-s.started
}

func (s *sleepers) take(t *testing.T) *proc.Child {
	child, err := s.Take(t.Context())
	require.NoError(t, err)
	t.Cleanup(child.Stop)
	return child
}

func TestASpareIsTakenOnceAndRefilled(t *testing.T) {
	s, first := openSleepers(t, true)
	require.Same(t, first, s.take(t))
	s.Refill()
	second := <-s.started
	require.Same(t, second, s.take(t))
	require.Same(t, s.take(t), <-s.started, "with no spare, a process is started for the load")

	s.Refill()
	last := <-s.started
	s.Close()
	assert.False(t, last.Alive())
	assert.True(t, first.Alive(), "a process that was taken is its taker's to stop")
	_, err := s.Take(t.Context())
	assert.True(t, api.HasCode(err, api.ErrorUnavailable))
}

func TestASpareThatDiedOrDidNotStartFailsNoLoad(t *testing.T) {
	s, first := openSleepers(t, true)
	first.Stop()
	require.True(t, s.take(t).Alive())

	s.fail.Store(true)
	_, err := s.Take(t.Context())
	require.EqualError(t, err, "no interpreter")
	s.Refill()
	s.warnings.Await(t, "no interpreter")
	s.fail.Store(false)
	require.True(t, s.take(t).Alive())
}

func TestALoadThatGivesUpLeavesNoProcess(t *testing.T) {
	s, _ := openSleepers(t, true)
	s.take(t)
	s.block.Store(true)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Take(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.False(t, (<-s.started).Alive())
}

func TestASharedProcessStopsWithItsLastUser(t *testing.T) {
	s, first := openSleepers(t, true)
	a, releaseA, err := s.Share(t.Context())
	require.NoError(t, err)
	b, releaseB, err := s.Share(t.Context())
	require.NoError(t, err)
	require.Same(t, first, a)
	require.Same(t, first, b)
	releaseA()
	require.True(t, first.Alive())
	releaseB()
	require.False(t, first.Alive())
}

func TestBypassStopsOnlyASpareThatNobodyWillTake(t *testing.T) {
	for _, shared := range []bool{false, true} {
		s, first := openSleepers(t, shared)
		s.Bypass()
		assert.Equal(t, shared, first.Alive())
	}
}
