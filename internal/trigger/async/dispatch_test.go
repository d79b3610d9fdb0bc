package async_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/broker/brokertest"
	jsbroker "github.com/bivyfn/bivy/internal/trigger/broker/jetstream"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func newRig(t *testing.T) *brokertest.Rig {
	r := brokertest.New(t, func(r *triggertest.Rig) brokertest.Server {
		return brokertest.Server{Type: api.QueueJetStream, Broker: jsbroker.Broker{NATS: r.NATS.Config}}
	})
	r.Put(r.Queue)
	r.Boot()
	return r
}

// storeMessage stores a message of the rig's queue, as if it had failed once. Its ID is its body.
func storeMessage(r *brokertest.Rig, function, body string) {
	call := deliver.NewEvent(r.Queue, body, body, deliver.Request{Body: []byte(body)})
	call.Function, call.Origin = function, []byte(`{"message": {"type": "jetstream", "response_topic": "out"}}`)
	require.NoError(r, r.Calls.Enqueue(r.Context(), call))
}

func TestAnEventThatMovesToAnotherFunctionWhileWaitingFreesItsPlace(t *testing.T) {
	r := newRig(t)
	r.SetConcurrency(1)
	release := r.HoldCalls()
	storeMessage(r, "f", "running")
	storeMessage(r, "f", "moved")
	r.Background(r.Dispatcher.Lead)
	r.Await("the first call runs", func() bool { return r.Count("running") == 1 })
	storeMessage(r, "f", "behind")

	conn, err := r.NATS.Config.Connect("test")
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(triggertest.Timeout))
	require.NoError(t, err)
	calls, err := js.Stream(t.Context(), "BIVY_ASYNC_CALLS")
	require.NoError(t, err)
	require.NoError(t, calls.DeleteMsg(t.Context(), 2))
	storeMessage(r, "g", "moved")
	storeMessage(r, "h", "last")
	r.Await("the move is known", func() bool { return r.Count("last") == 1 })
	release()
	r.AwaitStored(api.InvocationSucceeded, 4)
}

func TestAStoredCallThatOutlastsAStopIsNotRepeated(t *testing.T) {
	r := newRig(t)
	stopped := make(chan struct{})
	r.Function = func(_ context.Context, w http.ResponseWriter, body string) {
		<-stopped
		if body == "refused" {
			w.WriteHeader(http.StatusGone)
		}
		_, _ = w.Write([]byte(body))
	}
	next := r.Listen("out")
	storeMessage(r, "f", "answered")
	storeMessage(r, "f", "refused")
	stop := r.Background(r.Dispatcher.Lead)
	r.Await("both run", func() bool { return len(r.Counts()) == 2 })
	time.AfterFunc(trigger.StopGrace+time.Second, func() { close(stopped) })
	stop()
	for id, want := range map[string]api.InvocationState{"answered": api.InvocationSucceeded, "refused": api.InvocationDead} {
		call, err := r.Calls.Get(t.Context(), "default", id)
		require.NoError(t, err)
		require.Equal(t, want, call.State)
	}
	require.Equal(t, "answered", next())
}

func TestAStoredEventOfAnUnknownKindIsLeftAlone(t *testing.T) {
	r := newRig(t)
	event := deliver.NewEvent(r.Queue, "id", "name", deliver.Request{})
	event.Trigger.Kind, event.Origin = "later", []byte(`{}`)
	_, err := r.Manager.Resume(t.Context(), event)
	require.ErrorContains(t, err, "a later cannot be run")
}
