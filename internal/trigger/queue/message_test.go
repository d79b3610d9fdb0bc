package queue

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/broker/stan"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// The expected values are what earlier builds stored, so they must not change.
func TestAStoredMessageKeepsItsIDAndForm(t *testing.T) {
	q := &api.Queue{
		Metadata: api.Metadata{Namespace: "default", Name: "orders", UID: "f7b6ffd1-aa4c-4f18-bc0b-e0aae117c4c9"},
		Spec:     api.QueueSpec{ResponseTopic: "out", ErrorTopic: "failed", ContentType: "text/plain"},
	}
	call, from := newEvent(q, subscription{Type: "jetstream", Topic: "in"}, broker.Message{
		Content: broker.Content{Key: []byte("key"), Header: map[string][]string{"Tag": {"a"}}},
		ID:      natsconn.MessageID(17, time.Unix(0, 1766673317000000001)), Position: uint64(17),
	})
	require.Equal(t, "ed0568bf-dc6f-5326-afc9-e0aae117c4c9", call.ID)
	require.Equal(t, "message 17 of in", call.Event)
	require.Equal(t, http.Header{
		"Content-Type": {"text/plain"}, "X-Fission-Mqtrigger-Topic": {"in"}, "X-Fission-Mqtrigger-Resptopic": {"out"}, "X-Fission-Mqtrigger-Errortopic": {"failed"},
	}, call.Request.Header)
	stored, err := json.Marshal(from)
	require.NoError(t, err)
	require.Equal(t, `{"uid":"f7b6ffd1-aa4c-4f18-bc0b-e0aae117c4c9","max_retries":10,`+
		`"message":{"type":"jetstream","topic":"in","sequence":17,"response_topic":"out","error_topic":"failed"}}`, string(stored))
}

func TestQueueLeavesARetiredBrokerButWaitsForAnUnknownOne(t *testing.T) {
	s := New(broker.Set{api.QueueNATSStreaming: stan.Broker{NATS: &natsconn.Config{}}})
	require.NoError(t, s.unsubscribe(t.Context(), "uid", subscription{Type: api.QueueNATSStreaming, Topic: "in"}))
	require.ErrorContains(t, s.unsubscribe(t.Context(), "uid", subscription{Type: "later", Topic: "in"}), `no broker "later"`)
}
