// Package brokertest is the suite that every broker passes, against its real server.
package brokertest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/queue"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

// Server is a broker that is ready for one test. It has no messages yet, and takes up to about 1 MiB in one.
type Server struct {
	// Type is one of api.QueueTypes.
	Type   string
	Broker broker.Broker
	// Stop and Start take the server away, and bring it back with its messages. They are nil if there is none to lose.
	Stop, Start func()
	// Keys and Headers say that it passes those on.
	Keys, Headers bool
	// NoIDs says that its messages have none, so a delivery on a new connection is called again.
	NoIDs bool
	// Ordered says that its messages are. Its topics must have one partition, so that each message waits for the one before.
	Ordered bool
}

// Run checks a broker by itself, and under a real queue. setUp is called for each case, and the cases run in parallel.
func Run(t *testing.T, setUp func(*triggertest.Rig) Server) {
	for _, cases := range []map[string]func(*Rig){connCases, queueCases} {
		for name, check := range cases {
			t.Run(name, func(t *testing.T) { check(New(t, setUp)) })
		}
	}
}

// Rig runs one queue on a broker.
type Rig struct {
	*triggertest.Rig
	Server Server
	// Queue reads "in", and answers to "out" and "failed". StartQueue stores it as it then is.
	Queue *api.Queue
}

// New makes the test parallel.
func New(t *testing.T, setUp func(*triggertest.Rig) Server) *Rig {
	r := &Rig{Rig: triggertest.New(t)}
	r.Server = setUp(r.Rig)
	require.NoError(t, r.Server.Broker.Require())
	r.Sources[api.KindQueue] = queue.New(broker.Set{r.Server.Type: r.Server.Broker})
	r.Queue = &api.Queue{
		Metadata: api.Metadata{Name: "orders"},
		Spec:     api.QueueSpec{Type: r.Server.Type, Topic: "in", ResponseTopic: "out", ErrorTopic: "failed", Function: triggertest.Target},
	}
	return r
}

// StartQueue starts a server, and waits until the queue is active.
func (r *Rig) StartQueue() (stop func()) {
	r.Put(r.Queue)
	stop = r.Start()
	r.AwaitState(r.Queue, api.TriggerActive)
	return stop
}

// Dial returns a connection that the caller must close.
func (r *Rig) Dial(name string) broker.Conn {
	conn, err := r.Server.Broker.Dial(r.Context(), broker.Client{Durable: name, Name: name})
	require.NoError(r, err)
	return conn
}

// Send publishes to "in".
func (r *Rig) Send(bodies ...string) {
	conn := r.Dial("sender")
	defer conn.Close()
	if preparer, ok := conn.(broker.Preparer); ok {
		require.NoError(r, preparer.Prepare(r.Context(), "in"))
	}
	for _, body := range bodies {
		require.NoError(r, conn.Publish(r.Context(), "in", broker.Content{Data: []byte(body)}))
	}
}

// subscribe returns a function that takes the next delivery. With ack, each is acknowledged
// as it comes, so that none comes again while a slow test has yet to take it.
func (r *Rig) subscribe(conn broker.Conn, topic string, ack bool) (next func() broker.Message) {
	got := make(chan broker.Message, 100)
	require.NoError(r, conn.Subscribe(r.Context(), broker.Subscription{Topic: topic, Window: cap(got), Longest: time.Hour, Handle: func(m broker.Message) {
		if ack {
			_ = m.Ack() // the test may be over
		}
		got <- m
	}}))
	return func() (m broker.Message) {
		select {
		case m = <-got:
		case <-time.After(triggertest.Timeout):
			require.FailNow(r, "no message came", topic)
		}
		return m
	}
}

// Read returns a function that takes a topic's next message, which is acknowledged.
func (r *Rig) Read(topic string) (next func() broker.Message) {
	conn := r.Dial("reader-" + topic)
	r.Cleanup(conn.Close)
	return r.subscribe(conn, topic, true)
}

// Listen returns a function that takes the body of a topic's next message.
func (r *Rig) Listen(topic string) (next func() string) {
	messages := r.Read(topic)
	return func() string { return string(messages().Data) }
}

func (r *Rig) needsIDs() {
	if r.Server.NoIDs {
		r.Skip("the broker's messages have no IDs")
	}
}

// failure is the part of a message in the error topic that several cases look at.
type failure struct {
	Sequence       json.RawMessage `json:"sequence"`
	Time           time.Time       `json:"time"`
	Attempts       int             `json:"attempts"`
	Error          string          `json:"error"`
	Message        *string         `json:"message"`
	MessageBase64  []byte          `json:"message_base64"`
	MessageOmitted bool            `json:"message_omitted"`
}

func (r *Rig) parseFailure(text string) (f failure) {
	require.NoError(r, json.Unmarshal([]byte(text), &f))
	return f
}

// position is how a message is shown to people.
func position(m broker.Message) any {
	if m.Position == nil {
		return m.ID
	}
	return m.Position
}

func (r *Rig) marshal(value any) string {
	data, err := json.Marshal(value)
	require.NoError(r, err)
	return string(data)
}

func (r *Rig) requireSequence(m broker.Message, f failure) {
	if !r.Server.NoIDs {
		require.Equal(r, r.marshal(position(m)), string(f.Sequence))
	}
}
