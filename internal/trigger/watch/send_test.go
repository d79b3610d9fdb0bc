package watch

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

// idle is a source that only reports that it runs, so that a test can send the events.
type idle struct{ *Source }

func (idle) Run(ctx context.Context, r *trigger.Runner) error {
	r.SetActive()
	<-ctx.Done()
	return nil
}

// startWatcher returns one that has postponed events before, so that it has no cursor to save. Stored calls are not made.
func startWatcher(r *triggertest.Rig) (w *watcher, stop func()) {
	watch := keyWatch()
	r.Sources[api.KindWatch] = idle{&Source{}}
	r.Put(watch)
	r.Boot()
	stop = r.Background(r.Lead)
	r.AwaitState(watch, api.TriggerActive)
	w = &watcher{Runner: r.Manager.Runner(watch.Metadata.UID), spec: watch.Spec, cursor: cursor{Postponed: true}}
	var err error
	w.saved, err = w.Cursor(r.Context(), &w.cursor)
	require.NoError(r, err)
	require.NoError(r, w.loadPostponed(r.Context()))
	w.cursor.Postponed, w.unsaved = true, false
	return w, stop
}

// change is about the object that its first letter names.
func change(body string) event { return event{name: body[:1], body: []byte(body)} }

func TestWatchEventWaitsForItsFunction(t *testing.T) {
	const refusals = 5
	r := triggertest.New(t)
	r.Function = func(_ context.Context, w http.ResponseWriter, body string) {
		if r.Count(body) <= refusals {
			w.Header().Set(api.ErrorHeader, "not_ready")
		}
	}
	w, _ := startWatcher(r)
	require.NoError(t, w.send(t.Context(), change("a")))
	require.Equal(t, refusals+1, r.Count("a"))
	require.Equal(t, "1", r.Header("a").Get("X-Fission-Watch-Attempt"))
}

func TestWatchThatIsStoppedFinishesItsCallAndStartsNoOther(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r := triggertest.New(t)
	r.Function = func(context.Context, http.ResponseWriter, string) { stop() }
	w, _ := startWatcher(r)
	require.NoError(t, w.send(ctx, change("a")), "the event would be sent again")
	require.ErrorIs(t, w.send(ctx, change("a")), context.Canceled)
	require.Equal(t, 1, r.Count("a"))
}

func TestWatchEventThatKeepsFailingHoldsUpOnlyItsObject(t *testing.T) {
	r := triggertest.New(t)
	var mended atomic.Bool
	var mu sync.Mutex
	var handled []string
	r.Function = func(_ context.Context, w http.ResponseWriter, body string) {
		if body == "a1" && !mended.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		handled = append(handled, body)
	}
	w, stop := startWatcher(r)
	for _, body := range []string{"a1", "a2", "b1"} {
		require.NoError(t, w.send(t.Context(), change(body)))
	}
	require.Equal(t, 1+retriesInPlace, r.Count("a1"))

	stop()
	w, _ = startWatcher(r)
	for _, body := range []string{"a3", "b2"} {
		require.NoError(t, w.send(t.Context(), change(body)))
	}
	mended.Store(true)
	stop = r.Background(r.Dispatcher.Lead)
	r.AwaitStored(api.InvocationSucceeded, 3)
	stop()
	require.NoError(t, w.send(t.Context(), change("a4")))
	require.Equal(t, []string{"b1", "b2", "a1", "a2", "a3", "a4"}, handled)
	require.Equal(t, "5", r.Header("a1").Get("X-Fission-Watch-Attempt"))
}

func TestWatchThatLagsStoresEventsBeforeTheFeedDropsThem(t *testing.T) {
	r, feed := triggertest.New(t), newNomadFeed(1)
	feed.limit = 20
	bodies := strings.Split("0123456789abcdefghij", "")
	for i, body := range bodies {
		feed.add(uint64(2+i), []nomadEvent{{event: change(body)}})
	}
	w, _ := startWatcher(r)
	w.lagging = func() bool { return feed.lags(w.cursor.Position) }
	for step := feed.after(endOf(1)); step.events != nil; step = feed.after(step.position) {
		e := step.events[0].event
		require.NoError(t, w.send(t.Context(), e))
		if stored := r.Count(e.name) == 0; stored {
			var saved cursor
			_, err := w.Store.Cursor(t.Context(), w.UID(), &saved)
			require.NoError(t, err)
			require.Equal(t, w.cursor.Position, saved.Position, "after a crash, an earlier event would come again behind this one")
		}
		w.moveTo(step.position)
	}
	r.AwaitStored(api.InvocationQueued, len(bodies)/2)
	r.Background(r.Dispatcher.Lead)
	r.Await("each is sent once", func() bool { return !slices.ContainsFunc(bodies, func(body string) bool { return r.Count(body) != 1 }) })
}

func TestWatchWithoutNATSGivesUpOnNothing(t *testing.T) {
	r := triggertest.New(t)
	r.NATS.Config.URL = ""
	r.Function = func(_ context.Context, w http.ResponseWriter, _ string) { w.WriteHeader(http.StatusBadRequest) }
	w, _ := startWatcher(r)
	sent := make(chan error, 1)
	stop := r.Background(func(ctx context.Context) { sent <- w.send(ctx, change("a")) })
	r.AwaitReport(w.Trigger, "nats.url")
	stop()
	require.ErrorIs(t, <-sent, context.Canceled)
}
