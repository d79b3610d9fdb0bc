package queue_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/broker/brokertest"
	"github.com/bivyfn/bivy/internal/trigger/broker/jetstream"
	"github.com/bivyfn/bivy/internal/trigger/broker/stan"
	"github.com/bivyfn/bivy/internal/trigger/queue"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func TestSuite(t *testing.T) {
	triggertest.Run(t, func(r *triggertest.Rig) triggertest.Kind {
		b := jetstream.Broker{NATS: r.NATS.Config}
		sender := &brokertest.Rig{Rig: r, Server: brokertest.Server{Broker: b}}
		return triggertest.Kind{
			Trigger: &api.Queue{Metadata: api.Metadata{Name: "orders"}, Spec: api.QueueSpec{Topic: "in", Function: triggertest.Target}},
			Source:  queue.New(broker.Set{api.QueueJetStream: b}), Fire: func(word string) { sender.Send(word) },
		}
	})
}

// edited is a real broker whose messages are changed to look like another's.
type edited struct {
	broker.Broker
	broker.Conn
	edit func(*broker.Message)
}

func (e edited) Dial(ctx context.Context, c broker.Client) (_ broker.Conn, err error) {
	e.Conn, err = e.Broker.Dial(ctx, c)
	return e, err
}

func (e edited) Subscribe(ctx context.Context, s broker.Subscription) error {
	handle := s.Handle
	s.Handle = func(m broker.Message) { e.edit(&m); handle(m) }
	return e.Conn.Subscribe(ctx, s)
}

func newEditedRig(t *testing.T, edit func(*broker.Message)) *brokertest.Rig {
	return brokertest.New(t, func(r *triggertest.Rig) brokertest.Server {
		return brokertest.Server{Type: api.QueueNATSStreaming, Broker: edited{Broker: stan.Broker{NATS: r.NATS.Config}, edit: edit}}
	})
}

func TestAnOrderedMessageKeepsItsPlaceThroughItsRetries(t *testing.T) {
	var acknowledged atomic.Bool
	r := newEditedRig(t, func(m *broker.Message) {
		ack := m.Ack
		m.Ordered, m.Position, m.Ack = true, "2/17", func() error { acknowledged.Store(true); return ack() }
	})
	r.Queue.Spec.MaxRetries = new(1)
	r.Function = func(_ context.Context, w http.ResponseWriter, _ string) {
		if acknowledged.Load() {
			t.Error("the next message could overtake this one")
		}
		w.WriteHeader(http.StatusBadGateway)
	}
	failed := r.Listen("failed")
	r.StartQueue()
	r.Send("bad")
	require.Contains(t, failed(), `"sequence":"2/17"`)
	require.Equal(t, "message 2/17 of in", r.AwaitStored(api.InvocationDead, 1)[0].Event)
	require.Equal(t, 2, r.Count("bad"))
}

func TestAMessageWithNoIDIsHeldOnceThroughAReconnection(t *testing.T) {
	var deliveries, reached atomic.Int32
	r := newEditedRig(t, func(m *broker.Message) { m.ID, m.Position = "", nil; deliveries.Add(1) })
	var mended atomic.Bool
	r.Function = func(_ context.Context, w http.ResponseWriter, _ string) {
		if mended.Load() {
			reached.Add(1)
		} else {
			w.Header().Set(api.ErrorHeader, "not_ready")
		}
	}
	r.StartQueue()
	r.Send("a", "b")
	r.Await("both are tried", func() bool { return len(r.Counts()) == 2 })
	r.SetConcurrency(8) // the queue subscribes anew
	r.Await("both come again", func() bool { return deliveries.Load() == 4 })
	mended.Store(true)
	r.Await("both are handled", func() bool { return reached.Load() >= 2 })
	// A copy from the first connection would be tried within 2 s.
	require.Never(t, func() bool { return reached.Load() > 2 }, 2*broker.ExtendInterval, broker.ExtendInterval/20)
}

// The shared suite takes a broker's word for these, but users see the position, and stored events have the ID.
func TestANATSMessageIsKnownByItsSequence(t *testing.T) {
	r := triggertest.New(t)
	for _, b := range []broker.Broker{jetstream.Broker{NATS: r.NATS.Config}, stan.Broker{NATS: r.NATS.Config}} {
		rig := &brokertest.Rig{Rig: r, Server: brokertest.Server{Broker: b}}
		rig.Send("before")
		next := rig.Read("in")
		rig.Send("second")
		m := next()
		require.Equal(t, uint64(2), m.Position)
		require.EqualValues(t, fmt.Sprintf("{2 %d}", m.Stored.UnixNano()), m.ID)
	}
}
