package trigger

import (
	"context"
	"net/http"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

type callerFunc http.HandlerFunc

func (f callerFunc) Call(w http.ResponseWriter, r *http.Request, _ string, _ api.FunctionReference) {
	f(w, r)
}

func watcherOf(function callerFunc) *watcher {
	return &watcher{runner: &runner{manager: &manager{publisher: publisher{caller: function}}, trigger: &api.Watch{}, log: hclog.NewNullLogger()}}
}

func TestWatchEventWaitsForItsFunction(t *testing.T) {
	t.Parallel()
	const refusals = 10
	var attempts []string
	w := watcherOf(func(w http.ResponseWriter, r *http.Request) {
		if attempts = append(attempts, r.Header.Get("X-Fission-Watch-Attempt")); len(attempts) <= refusals {
			w.Header().Set(api.ErrorHeader, "not_ready")
		}
	})
	require.NoError(t, w.send(t.Context(), watchEvent{}))
	require.Len(t, attempts, refusals+1)
	require.Equal(t, "1", attempts[refusals])
}

func TestWatchThatIsStoppedFinishesItsCallAndStartsNoOther(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	calls := 0
	w := watcherOf(func(http.ResponseWriter, *http.Request) {
		calls++
		stop()
	})
	require.NoError(t, w.send(ctx, watchEvent{}), "the event would be sent again")
	require.ErrorIs(t, w.send(ctx, watchEvent{}), context.Canceled)
	require.Equal(t, 1, calls)
}
