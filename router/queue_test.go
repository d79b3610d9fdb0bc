package router

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/workerapi"
)

func TestQueueIsBoundedAndFirstInFirstOut(t *testing.T) {
	r := newTestRouter(t, func(s *api.FunctionSpec) { s.Scaling.Concurrency, s.Scaling.Queue = 1, 3 })
	ctx, leave := context.WithCancel(t.Context())
	r.start(r.request("GET", "/f/leaver", nil).WithContext(ctx))
	r.awaitQueued(1)
	leave()
	r.awaitQueued(0)

	var results []<-chan result
	for i := range 3 {
		results = append(results, r.start(r.request("GET", fmt.Sprint("/f/", i), nil)))
		r.awaitQueued(i + 1)
	}
	full := r.get("/f/extra")
	require.Equal(t, http.StatusTooManyRequests, full.status)
	require.Equal(t, "1", full.header.Get("Retry-After"))
	eventually(t, func() (told bool) {
		r.locked(func() {
			told = slices.ContainsFunc(r.demands, func(d discovery.Demand) bool { return d.Waiting == 3 })
		})
		return told
	})

	// Only a Demand reply names the instance. The catalog is behind.
	order := make(chan string, 3)
	w := newWorker(t, "a", 1, 1, func(_ http.ResponseWriter, req *http.Request) { order <- req.URL.Path })
	r.locked(func() { r.offer = []discovery.Instance{w.Instance} })
	r.list()
	for i, done := range results {
		require.Equal(t, http.StatusOK, (<-done).status)
		require.Equal(t, fmt.Sprint("/f/", i), <-order)
	}
	eventually(t, func() (dropped bool) {
		r.fleet.sweep(time.Now().Add(2 * sweepInterval))
		r.fleet.mu.RLock()
		defer r.fleet.mu.RUnlock()
		return len(r.fleet.queues) == 0
	})
}

func TestCallersLearnNoCauses(t *testing.T) {
	r := newTestRouter(t, nil)
	r.locked(func() { r.refusal = api.Errorf(api.ErrorLoadFailed, "Traceback") })
	got := r.get("/f/1")
	require.Equal(t, "load_failed", got.reason())
	require.NotContains(t, got.body, "Traceback")
	require.Contains(t, got.body, got.header.Get(requestIDHeader))

	r.locked(func() { r.refusal = api.Errorf(api.ErrorUnavailable, "no nodes") })
	r.release(2, func(s *api.FunctionSpec) { s.LoadTimeout = api.Duration(20 * time.Millisecond) })
	require.Equal(t, "no_capacity", r.get("/f/1").reason())
	require.Equal(t, "no_route", r.get("/f/1/").reason())
	r.release(0, func(s *api.FunctionSpec) { s.LoadTimeout = api.Duration(20 * time.Millisecond) })
	require.Equal(t, "not_ready", r.get("/f/1").reason())
}

func TestQueuedCallsFollowARelease(t *testing.T) {
	r := newTestRouter(t, nil)
	live, pinned, done := r.start(r.request("GET", "/f/1", nil)), httptest.NewRecorder(), make(chan struct{})
	go func() {
		defer close(done)
		r.Call(pinned, httptest.NewRequest("GET", "/", nil), api.DefaultNamespace, api.FunctionReference{Name: "f", Version: 1})
	}()
	r.awaitQueued(2)
	r.list(newWorker(t, "b", 2, 16, say("new")))
	r.release(2, nil)
	require.Equal(t, "new", (<-live).body)
	r.list(newWorker(t, "a", 1, 16, say("old")))
	<-done
	require.Equal(t, "old", pinned.Body.String())
}

func TestGoneIsForGoodButARefusalPasses(t *testing.T) {
	r, a, b := newTestRouter(t, nil), newWorker(t, "a", 1, 16, say("a")), newWorker(t, "b", 1, 16, say("b"))
	a.refuse.Store(int32(workerapi.Gone))
	b.refuse.Store(int32(workerapi.Denied))
	r.list(a, b)
	done := r.start(r.request("GET", "/f/1", nil))
	eventually(t, func() bool { return b.dials.Load() > 0 })
	a.refuse.Store(0)
	r.list(b)
	r.list(a, b)
	b.refuse.Store(0)
	require.Equal(t, "b", (<-done).body)
	require.EqualValues(t, 1, a.dials.Load())
}

func TestRoutersShareOneSlot(t *testing.T) {
	w := newWorker(t, "a", 1, 1, say("ok"))
	var callers sync.WaitGroup
	for range 2 {
		r := newTestRouter(t, func(s *api.FunctionSpec) { s.Scaling.Concurrency = 1 })
		r.fleet.Shared = func() bool { return true }
		r.list(w)
		for range 4 {
			callers.Go(func() {
				for range 50 {
					assert.Equal(t, "ok", r.get("/f/1").body)
				}
			})
		}
	}
	callers.Wait()
	eventually(t, func() bool { return len(w.slots) == 0 })
}

func TestWarmCallUsesTheOldestInstanceAndNoScheduler(t *testing.T) {
	r := newTestRouter(t, nil)
	r.list(newWorker(t, "b", 1, 16, say("b")), newWorker(t, "a", 1, 16, say("a")))
	require.Equal(t, "a", r.get("/f/1").body)
	r.locked(func() { require.Empty(t, r.demands) })
}

func TestCallSkipsAConnectionThatDiedIdle(t *testing.T) {
	r, a := serving(t, nil, say("a"))
	require.Equal(t, "a", r.get("/f/1").body)
	r.list(a, newWorker(t, "b", 1, 16, say("b")))
	a.refuse.Store(int32(workerapi.Gone))
	a.server.SetKeepAlivesEnabled(false)
	q := r.fleet.queueFor(target{id: a.Version})
	eventually(t, func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return !slices.ContainsFunc(q.instances[0].idle, func(s *slot) bool { return s.usable(time.Now()) }) && len(a.slots) == 0
	})
	require.Equal(t, "b", r.do(r.request("POST", "/f/1", nil)).body)
}

func TestAnEmptiedCatalogUnroutesNothingWhileNoSchedulerLeads(t *testing.T) {
	r, _ := serving(t, nil, say("warm"))
	require.Equal(t, "warm", r.get("/f/1").body)
	r.locked(func() { r.refusal = api.Errorf(api.ErrorUnavailable, "no scheduler is leading") })
	r.list()
	require.Equal(t, "warm", r.get("/f/2").body)
}
