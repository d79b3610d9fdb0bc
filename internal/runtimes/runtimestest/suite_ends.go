package runtimestest

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes"
)

var pidLine = regexp.MustCompile(`pid (\d+)\n`)

func awaitPID(t *testing.T, stderr *Log) string {
	t.Helper()
	require.Eventually(t, func() bool { return pidLine.MatchString(stderr.String()) }, Timeout, 5*time.Millisecond, "a process ID in %s", stderr)
	return pidLine.FindStringSubmatch(stderr.String())[1]
}

// endDuringCall has end end a function while a call waits for a child, checks that nothing is left, and returns its Err.
func (s *suite) endDuringCall(t *testing.T, end func(runtimes.Process)) error {
	p, stderr := s.start(t)
	c := Dial(t, p)
	c.Send(post("/", "spawn", identity...))
	child := awaitPID(t, stderr)
	require.NoError(t, p.Err())
	end(p)
	Await(t, p.Done())
	AwaitGone(t, child)
	Await(t, c.Served)
	Await(t, Dial(t, p).Served)
	return p.Err()
}

func (s *suite) stop(t *testing.T) {
	assert.Error(t, s.endDuringCall(t, runtimes.Process.Stop))
}

func (s *suite) terminate(t *testing.T) {
	err := s.endDuringCall(t, func(p runtimes.Process) { runtimes.Terminate(t.Context(), p) })
	assert.EqualError(t, err, "signal: terminated")
}

func (s *suite) crash(t *testing.T) {
	err := s.endDuringCall(t, func(p runtimes.Process) {
		c := Dial(t, p)
		c.Send(post("/", "exit", identity...))
		answer, _ := io.ReadAll(c)
		assert.Empty(t, answer)
		Await(t, c.Served)
	})
	assert.EqualError(t, err, "exit status 7")
}

func (s *suite) failedCall(t *testing.T) {
	p, stderr := s.start(t)
	c := Dial(t, p)
	response, _ := c.Call("/", "exit", identity...)
	assert.Equal(t, http.StatusInternalServerError, response.StatusCode)
	stderr.Await(t, "exit status 7")
	requireAnswer(t, c, "hello", "hello")
}

func (s *suite) exitDuringLoad(t *testing.T) {
	f, _, stderr := s.function(t, "exit")
	_, err := s.host.Start(t.Context(), f)
	require.True(t, api.HasCode(err, api.ErrorLoadFailed), "%v", err)
	assert.Contains(t, stderr.String(), "exiting")
}

func (s *suite) cancelledLoad(t *testing.T) {
	f, _, stderr := s.function(t, "hang")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error, 1)
	go func() {
		_, err := s.host.Start(ctx, f)
		failed <- err
	}()
	pid := awaitPID(t, stderr)
	cancel()
	assert.ErrorIs(t, <-failed, context.Canceled)
	AwaitGone(t, pid)
}
