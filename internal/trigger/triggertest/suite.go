package triggertest

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger"
)

// Kind is what the suite needs of a kind of trigger.
type Kind struct {
	// Trigger calls Target. It and Source are nil for async calls, which have no object.
	Trigger api.EventTrigger
	Source  trigger.Source
	// Fire causes an event, whose body differs for each word. It is nil if events come by themselves.
	Fire func(word string)
	// Once says that a call that fails is not repeated, and leaves no dead letter.
	Once bool
}

// Run checks what holds for every kind. setUp is called for each case, with a rig of its own.
func Run(t *testing.T, setUp func(*Rig) Kind) {
	for name, check := range map[string]func(*suite){
		"a call that does not reach the function is made again": (*suite).unreached,
		"a refused event is called once":                        (*suite).refused,
		"a stop finishes its call, and loses no later event":    (*suite).restarted,
		"the status is recorded, and goes with the trigger":     (*suite).recorded,
		"a trigger that a later release rewrote is left alone":  (*suite).rewritten,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{Rig: New(t)}
			if s.kind = setUp(s.Rig); s.kind.Trigger != nil {
				s.Sources[s.kind.Trigger.Kind()] = s.kind.Source
				s.Put(s.kind.Trigger)
			}
			check(s)
		})
	}
}

type suite struct {
	*Rig
	kind Kind
}

func (s *suite) start() (stop func()) {
	stop = s.Start()
	if s.kind.Trigger != nil {
		s.AwaitState(s.kind.Trigger, api.TriggerActive)
	}
	return stop
}

func (s *suite) fire(word string) {
	if s.kind.Fire != nil {
		s.kind.Fire(word)
	}
}

func (s *suite) awaitEvents(n int) {
	s.Await("the function is called", func() bool { return len(s.Counts()) >= n })
}

func (s *suite) requireNoRepeats() {
	for event, count := range s.Counts() {
		require.Equal(s, 1, count, event)
	}
}

func (s *suite) needsTrigger() api.EventTrigger {
	if s.kind.Trigger == nil {
		s.Skip("there is no object")
	}
	return s.kind.Trigger
}

func (s *suite) unreached() {
	s.Function = func(_ context.Context, w http.ResponseWriter, event string) {
		if s.Count(event) < 3 {
			w.Header().Set(api.ErrorHeader, "no_capacity")
		}
	}
	s.start()
	s.fire("a")
	s.Await("a third call", func() bool { return slices.Contains(slices.Collect(maps.Values(s.Counts())), 3) })
}

func (s *suite) refused() {
	s.Function = func(_ context.Context, w http.ResponseWriter, event string) {
		if s.Count(event) == 1 {
			w.WriteHeader(http.StatusPaymentRequired)
		}
	}
	s.start()
	s.fire("a")
	if s.kind.Once {
		s.awaitEvents(1)
		s.fire("b")
		s.awaitEvents(2)
		s.requireNoRepeats()
		s.AwaitStored(api.InvocationDead, 0)
		return
	}
	letter := s.AwaitStored(api.InvocationDead, 1)[0]
	require.Equal(s, []any{Target.Name, 1}, []any{letter.Function, letter.Attempts})
	s.requireNoRepeats()
	if t := s.kind.Trigger; t != nil {
		require.Equal(s, new(api.KeyOf(t)), letter.Trigger)
		s.Await("the status counts the letter", func() bool { return s.Status(t).DeadLetters == 1 })
	}
	s.Retry(letter.ID)
	s.AwaitStored(api.InvocationSucceeded, 1)
	require.Equal(s, []int{2}, slices.Collect(maps.Values(s.Counts())))
}

func (s *suite) restarted() {
	s.Boot()
	stopping := make(chan struct{})
	var cut atomic.Bool
	s.Function = func(ctx context.Context, _ http.ResponseWriter, _ string) {
		<-stopping
		cut.CompareAndSwap(false, ctx.Err() != nil)
	}
	stop := s.Background(s.Lead, s.Dispatcher.Lead, func(ctx context.Context) { <-ctx.Done(); close(stopping) })
	if s.kind.Trigger != nil {
		s.AwaitState(s.kind.Trigger, api.TriggerActive)
	}
	s.fire("a")
	s.awaitEvents(1)
	stop()
	require.False(s, cut.Load(), "the call was cut short")
	before := len(s.Counts())
	s.fire("b")
	s.start()
	s.awaitEvents(before + 1)
	s.requireNoRepeats()
}

func (s *suite) recorded() {
	t := s.needsTrigger()
	s.start()
	s.fire("a")
	s.Await("the delivery is recorded", func() bool {
		records, _ := s.Store.TriggerRecords(s.Context(), t.Meta().UID)
		status := records[t.Meta().UID].Status
		return status.State == api.TriggerActive && status.LastDelivery != nil && status.LastDelivery.Status == http.StatusOK
	})
	s.Delete(t)
	s.AwaitCleanUp()
	require.Nil(s, s.Manager.Runner(t.Meta().UID))
}

// rewritten relies on the mirror, which keeps the last spec that it could read.
func (s *suite) rewritten() {
	t := s.needsTrigger()
	s.start()()
	before := s.Counts()
	stored, _, err := s.Consul.KV().Get("bivy/objects/"+string(t.Kind())+"/"+t.Meta().Namespace+"/"+t.Meta().Name+".json", nil)
	require.NoError(s, err)
	put := func(value []byte) {
		_, err := s.Consul.KV().Put(&consul.KVPair{Key: stored.Key, Value: value}, nil)
		require.NoError(s, err)
	}
	put(bytes.Replace(stored.Value, []byte(`"format":1`), []byte(`"format":99`), 1))
	s.fire("a")
	s.Start()
	s.AwaitState(t, api.TriggerFailing)
	s.AwaitReport(t, "format 99")
	require.Equal(s, before, s.Counts())
	put(stored.Value)
	s.awaitEvents(len(before) + 1)
}
