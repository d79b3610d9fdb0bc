package rpc

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

// role answers with whatever its function returns.
type role func(context.Context) (string, error)

func askWithin(wait time.Duration) LeaderMethod[role, None, string] {
	return LeaderMethod[role, None, string]{"ask", wait, func(r *role, ctx context.Context, _ None) (string, error) { return (*r)(ctx) }}
}

// startLeader returns a server that serves askWithin, with its own view of the leader.
func startLeader(t *testing.T) (*peer, *Leader[role]) {
	p := startPeer(t)
	l := NewLeader[role]("role", func(url string) Client { return Client{URL: url, Token: p.Token} })
	HandleLeader(p.mux, p.guard, l, askWithin(0))
	return p, l
}

func TestALeadersOwnErrorIsNotRetried(t *testing.T) {
	p, remote := startLeader(t)
	_, caller := startLeader(t)
	var calls atomic.Int32
	full := api.Errorf(api.ErrorUnavailable, "full")
	remote.SetLocal(t.Context(), new(role(func(context.Context) (string, error) { calls.Add(1); return "", full })))
	caller.SetAddress(p.URL)
	_, err := askWithin(time.Minute).Call(t.Context(), caller, None{})
	require.Equal(t, full, err)
	require.EqualValues(t, 1, calls.Load())
}

func TestAServerThatDoesNotLeadForwardsNothing(t *testing.T) {
	leading, leader := startLeader(t)
	following, follower := startLeader(t)
	_, caller := startLeader(t)
	leader.SetLocal(t.Context(), new(role(func(context.Context) (string, error) { return "leader", nil })))
	follower.SetAddress(leading.URL)
	caller.SetAddress(following.URL)
	_, err := askWithin(0).Call(t.Context(), caller, None{})
	requireCode(t, api.ErrorUnavailable, err)
	require.ErrorContains(t, err, "no role is leading")
}

func TestACallFollowsTheLeaderToItsSuccessor(t *testing.T) {
	first, old := startLeader(t)
	second, successor := startLeader(t)
	_, caller := startLeader(t)
	successor.SetLocal(t.Context(), new(role(func(context.Context) (string, error) { return "successor", nil })))
	old.SetLocal(t.Context(), new(role(func(ctx context.Context) (string, error) {
		caller.SetAddress(second.URL)
		<-ctx.Done()
		return "", ctx.Err()
	})))
	// The caller itself leads first, and loses its term during the call.
	term, endTerm := context.WithCancel(t.Context())
	defer endTerm()
	var unset func()
	unset = caller.SetLocal(term, new(role(func(ctx context.Context) (string, error) {
		caller.SetAddress(first.URL)
		endTerm()
		unset()
		<-ctx.Done()
		return "", ctx.Err()
	})))
	got, err := askWithin(time.Minute).Call(t.Context(), caller, None{})
	require.NoError(t, err)
	require.Equal(t, "successor", got)
}
