package trigger

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/devcluster"
	"github.com/bivyfn/bivy/internal/trigger/broker"
)

const queuePatience = 90 * time.Second

// queueRig runs a queue on a real broker of its own, with function in the router's place.
type queueRig struct {
	*testing.T
	config   atomic.Pointer[NATSConfig]
	queue    *api.Queue
	window   atomic.Int32
	function func(ctx context.Context, w http.ResponseWriter, body string)
	server   *devcluster.NATS
	dir      string

	active atomic.Bool
	mu     sync.Mutex
	calls  map[string]int
	// problems holds what was reported.
	problems []error
}

func newQueueRig(t *testing.T, queueType string) *queueRig {
	r := &queueRig{T: t, dir: t.TempDir(), calls: map[string]int{}, queue: &api.Queue{
		Metadata: api.Metadata{Name: "orders"},
		Spec:     api.QueueSpec{Type: queueType, Topic: "in", ResponseTopic: "out", ErrorTopic: "failed"},
	}}
	r.queue.SetDefaults()
	r.window.Store(4)
	r.function = func(_ context.Context, w http.ResponseWriter, body string) { _, _ = w.Write([]byte(body)) }
	r.startBroker()
	t.Cleanup(r.stopBroker)
	return r
}

func (r *queueRig) deliver(ctx context.Context, m message) reply {
	r.mu.Lock()
	r.calls[string(m.body)]++
	r.mu.Unlock()
	answer := reply{header: http.Header{}, keep: m.keep}
	r.function(ctx, &answer, string(m.body))
	return answer
}

func (r *queueRig) setActive()       { r.active.Store(true) }
func (r *queueRig) setFailing(error) { r.active.Store(false) }

func (r *queueRig) report(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problems = append(r.problems, err)
}

func (r *queueRig) count(body string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[body]
}

func (r *queueRig) started() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.calls)
}

func (r *queueRig) await(what string, condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, queuePatience, 5*time.Millisecond, what)
}

func (r *queueRig) start() (stop func()) {
	consumer := &queueConsumer{
		queue: r.queue, host: r,
		dial:   func() (broker.Conn, error) { return r.config.Load().dialBroker(r.queue.Spec.Type, "uid") },
		limits: func() queueLimits { return queueLimits{window: int(r.window.Load()), call: time.Minute} },
	}
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	r.active.Store(false)
	running.Go(func() { consumer.run(ctx) })
	r.Cleanup(running.Wait)
	r.await("the queue is active", r.active.Load)
	return func() { cancel(); running.Wait() }
}

func (r *queueRig) startBroker() {
	server, err := devcluster.StartNATS(r.dir, 0)
	require.NoError(r, err)
	r.server = server
	r.config.Store(&NATSConfig{URL: server.URL, StreamingCluster: devcluster.StreamingCluster})
}

// stopBroker also withdraws its address, which another test may get.
func (r *queueRig) stopBroker() {
	r.config.Store(&NATSConfig{})
	r.server.Stop()
}

func (r *queueRig) dial(name string) broker.Conn {
	conn, err := r.config.Load().dialBroker(r.queue.Spec.Type, name)
	require.NoError(r, err)
	return conn
}

func (r *queueRig) send(bodies ...string) {
	conn := r.dial("sender")
	defer conn.Close()
	require.NoError(r, conn.Prepare(r.Context(), "in"))
	for _, body := range bodies {
		require.NoError(r, conn.Publish(r.Context(), "in", []byte(body)))
	}
}

// listen returns a function that takes a topic's next message.
func (r *queueRig) listen(topic string) (next func() string) {
	conn, got := r.dial("reader-"+topic), make(chan string, 100)
	r.Cleanup(conn.Close)
	require.NoError(r, conn.Subscribe(r.Context(), broker.Subscription{Topic: topic, Window: cap(got), Longest: time.Hour, Handle: func(m broker.Message) {
		_ = m.Ack()
		got <- string(m.Data)
	}}))
	return func() string {
		select {
		case body := <-got:
			return body
		case <-time.After(queuePatience):
			require.FailNow(r, "no message came", topic)
			return ""
		}
	}
}

func (r *queueRig) parseFailure(text string) (f queueFailure) {
	require.NoError(r, json.Unmarshal([]byte(text), &f))
	return f
}

// holdCalls makes each call last until release.
func (r *queueRig) holdCalls() (release func()) {
	gate := make(chan struct{})
	r.function = func(ctx context.Context, w http.ResponseWriter, body string) {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		_, _ = w.Write([]byte(body))
	}
	return func() { close(gate) }
}
