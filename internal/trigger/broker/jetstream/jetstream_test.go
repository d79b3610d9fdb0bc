package jetstream

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker/brokertest"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func server(r *triggertest.Rig) brokertest.Server {
	return brokertest.Server{Type: api.QueueJetStream, Broker: Broker{r.NATS.Config}, Stop: r.NATS.Stop, Start: r.NATS.Start, Headers: true}
}

func TestSuite(t *testing.T) { brokertest.Run(t, server) }

func newRig(t *testing.T) (*brokertest.Rig, jetstream.JetStream) {
	r := brokertest.New(t, server)
	conn, err := r.NATS.Config.Connect("test")
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(triggertest.Timeout))
	require.NoError(t, err)
	return r, js
}

func TestTopicsExpireOnlyMessagesThatAreHandled(t *testing.T) {
	const week = 7 * 24 * time.Hour
	r, js := newRig(t)
	// The first release left expiry to JetStream.
	hash := sha256.Sum256([]byte("in"))
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: fmt.Sprintf("bivy-topic-in-%x", hash[:6]), Subjects: []string{"in"}, MaxAge: week})
	require.NoError(t, err)
	firstAfter := func(age time.Duration) uint64 {
		require.NoError(t, trimAll(t.Context(), js, 0, time.Now().Add(age)))
		info, err := stream.Info(t.Context())
		require.NoError(t, err)
		require.Zero(t, info.Config.MaxAge)
		return info.State.FirstSeq
	}
	r.Function = func(_ context.Context, w http.ResponseWriter, body string) {
		if body == "waiting" {
			w.Header().Set(api.ErrorHeader, "not_ready")
		}
	}
	r.Send("before the queue")
	r.StartQueue()()
	r.Send("handled", "waiting", "behind it")
	require.EqualValues(t, 1, firstAfter(week-time.Hour))
	require.EqualValues(t, 2, firstAfter(2*week))

	r.SetConcurrency(1)
	r.StartQueue()
	r.Await("the second message is acknowledged", func() bool { return firstAfter(2*week) == 3 })
	r.Await("the third is tried", func() bool { return r.Count("waiting") > 1 })
	require.EqualValues(t, 3, firstAfter(2*week))
}

func TestQueueUsesExistingStreamsAndStoresAnswersBeforeAcknowledging(t *testing.T) {
	r, js := newRig(t)
	in, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "work", Subjects: []string{"in", "other"}, Retention: jetstream.WorkQueuePolicy})
	require.NoError(t, err)
	out, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "full", Subjects: []string{"out"}, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	require.NoError(t, err)
	for _, topic := range []string{"other", "in", "out"} {
		_, err = js.Publish(t.Context(), topic, []byte(topic))
		require.NoError(t, err)
	}
	stored := func(s jetstream.Stream) uint64 {
		info, err := s.Info(t.Context())
		if err != nil {
			return 0
		}
		return info.State.Msgs
	}

	r.StartQueue()
	r.AwaitReport(r.Queue, `cannot publish to "out" yet`)
	require.EqualValues(t, 2, stored(in))
	require.NoError(t, out.Purge(t.Context()))
	r.Await("the message is acknowledged", func() bool { return stored(in) == 1 })
	require.EqualValues(t, 1, stored(out))
	require.Equal(t, 1, r.Count("in"))
	require.Zero(t, r.Count("other"))
}
