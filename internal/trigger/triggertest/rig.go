// Package triggertest runs triggers on a real Consul and NATS, and has the suite that every kind passes.
package triggertest

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/async"
)

// Timeout bounds each wait.
const Timeout = 90 * time.Second

// Target is the one function that a rig has.
var Target = api.FunctionReference{Name: "f"}

// Rig is a server's triggers role, with Function in the router's place. Set its fields before Start.
type Rig struct {
	*testing.T
	Consul *consul.Client
	NATS   *NATS
	Store  *store.Store
	Async  async.Config
	// Sources has the kinds that are under test.
	Sources trigger.Sources
	// Function answers each call. By default it echoes the event.
	Function func(ctx context.Context, w http.ResponseWriter, event string)
	// EventHeader, if set, tells events apart. Otherwise their bodies do.
	EventHeader string

	// Calls, Manager and Dispatcher are those of the latest Boot.
	Calls      *async.Invocations
	Manager    *trigger.Manager
	Dispatcher *async.Dispatcher

	mirror *store.Mirror
	mu     sync.Mutex
	counts map[string]int
	// headers has those of the latest call with each event.
	headers map[string]http.Header
}

// New makes the test parallel. The function takes four calls at once.
func New(t *testing.T) *Rig {
	r := &Rig{T: t, Consul: parallelConsul(t), Sources: trigger.Sources{}, counts: map[string]int{}, headers: map[string]http.Header{}}
	r.NATS, r.Store = startNATS(t), store.New(r.Consul)
	r.Function = func(_ context.Context, w http.ResponseWriter, event string) { _, _ = w.Write([]byte(event)) }
	r.mirror = store.NewMirror(r.Store, hclog.NewNullLogger())
	r.Background(func(ctx context.Context) { assert.NoError(t, r.mirror.Run(ctx)) })
	r.Put(&api.Package{Metadata: api.Metadata{Name: "p"}, Spec: api.PackageSpec{Environment: "python", Deployment: new(api.LiteralArchive([]byte("code")))}})
	r.SetConcurrency(4)
	return r
}

// SetConcurrency says how many calls the function takes at once.
func (r *Rig) SetConcurrency(n int) {
	r.Put(&api.Function{Metadata: api.Metadata{Name: Target.Name}, Spec: api.FunctionSpec{
		Package: "p", Timeout: api.Duration(time.Minute), Scaling: api.Scaling{Max: 1, Concurrency: n},
	}})
}

// Put creates or updates an object, and fills in its metadata.
func (r *Rig) Put(o api.Object) {
	r.Helper()
	o.SetDefaults()
	action := api.ActionCreate
	if old := r.mirror.Get(api.KeyOf(o)); old != nil {
		action, *o.Meta() = api.ActionUpdate, *old.Meta()
	}
	*o.Meta() = *r.apply(action, o).Meta()
}

// Delete removes an object.
func (r *Rig) Delete(o api.Object) { r.apply(api.ActionDelete, o) }

func (r *Rig) apply(action api.Action, o api.Object) api.Object {
	r.Helper()
	stored, err := r.Store.Apply(r.Context(), api.Change{Action: action, Object: o})
	require.NoError(r, err)
	_, err = r.mirror.CatchUp(r.Context())
	require.NoError(r, err)
	return stored[0]
}

// Boot makes what a server that has just started would, and runs nothing.
func (r *Rig) Boot() {
	r.Calls = async.NewInvocations(r.NATS.Config, &r.Async, r.mirror)
	r.Cleanup(r.Calls.Close)
	r.Manager = trigger.NewManager(trigger.Config{
		Store: r.Store, Mirror: r.mirror, Caller: r, Calls: r.Calls.Store, Sources: r.Sources, Logger: hclog.NewNullLogger(),
	})
	r.Dispatcher = async.NewDispatcher(r.Manager, r.Calls)
}

// Start boots a server that leads the triggers and the stored calls.
func (r *Rig) Start() (stop func()) {
	r.Boot()
	return r.Background(r.Lead, r.Dispatcher.Lead)
}

// Lead runs only the triggers.
func (r *Rig) Lead(ctx context.Context) {
	if err := r.Manager.Lead(ctx); ctx.Err() == nil {
		assert.NoError(r, err)
	}
}

// Background runs loops until stop is called or the test ends, and waits for them.
func (r *Rig) Background(loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	r.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// Call implements deliver.Caller.
func (r *Rig) Call(w http.ResponseWriter, req *http.Request, _ string, _ api.FunctionReference) {
	body, _ := io.ReadAll(req.Body) // it is in memory
	event := string(body)
	if r.EventHeader != "" {
		event = req.Header.Get(r.EventHeader)
	}
	r.mu.Lock()
	r.counts[event]++
	r.headers[event] = req.Header
	r.mu.Unlock()
	r.Function(req.Context(), w, event)
}

// HoldCalls makes each call last until release.
func (r *Rig) HoldCalls() (release func()) {
	gate := make(chan struct{})
	r.Function = func(ctx context.Context, w http.ResponseWriter, event string) {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		_, _ = w.Write([]byte(event))
	}
	return func() { close(gate) }
}

// Counts returns how many calls each event has had.
func (r *Rig) Counts() map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}

// Count returns how many calls one event has had.
func (r *Rig) Count(event string) int { return r.Counts()[event] }

// Header returns that of an event's latest call.
func (r *Rig) Header(event string) http.Header {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.headers[event]
}

// Status is zero while the trigger does not run.
func (r *Rig) Status(t api.EventTrigger) api.TriggerStatus {
	if runner := r.Manager.Runner(t.Meta().UID); runner != nil {
		return runner.Status()
	}
	return api.TriggerStatus{}
}

// Await fails the test unless the condition comes to hold.
func (r *Rig) Await(what string, condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, Timeout, 5*time.Millisecond, what)
}

// AwaitState waits for a trigger's state.
func (r *Rig) AwaitState(t api.EventTrigger, state api.TriggerState) {
	r.Helper()
	r.Await("the trigger is "+string(state), func() bool { return r.Status(t).State == state })
}

// AwaitReport waits until a trigger's last error contains text.
func (r *Rig) AwaitReport(t api.EventTrigger, text string) {
	r.Helper()
	r.Await("a report of "+text, func() bool { last := r.Status(t).LastError; return last != nil && strings.Contains(last.Message, text) })
}

// AwaitStored waits until that many stored calls are in a state.
func (r *Rig) AwaitStored(state api.InvocationState, count int) (found []api.Invocation) {
	r.Helper()
	r.Await(fmt.Sprintf("%d calls are %s", count, state), func() bool {
		page, err := r.Calls.List(r.Context(), api.DefaultNamespace, api.InvocationQuery{State: state})
		if err == nil {
			found = page.Items
		}
		return err == nil && len(found) == count
	})
	return found
}

// AwaitCleanUp waits until nothing is recorded for any trigger.
func (r *Rig) AwaitCleanUp() {
	r.Helper()
	r.Await("the records are removed", func() bool { uids, err := r.Store.RecordedTriggers(r.Context()); return err == nil && len(uids) == 0 })
}

// Retry queues a dead letter again. It waits out the moment in which a call has its letter and has not left the waiting ones.
func (r *Rig) Retry(id string) {
	r.Helper()
	r.Await("the letter is queued", func() bool { _, err := r.Calls.Retry(r.Context(), api.DefaultNamespace, id); return err == nil })
}
