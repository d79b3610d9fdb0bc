//go:build bench

package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/stan.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/devcluster"
)

const (
	queueWindow   = 64
	queueMessages = 10_000
	queueRounds   = 5

	// The handler keeps the clock, so that both sides are timed alike. It holds a round's
	// calls until the file "start" appears, which keeps publishing out of the time.
	queueHandler = `
import ("io"; "net/http"; "os"; "sync"; "time")

var (
	mu    sync.Mutex
	calls int
	began time.Time
)

func Handler(w http.ResponseWriter, r *http.Request) {
	io.Copy(io.Discard, r.Body)
	w.Write([]byte("` + warmReply + `"))
	if r.Method != http.MethodPost {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if calls == 0 {
		for os.Remove(%[1]q+"/start") != nil {
			time.Sleep(5 * time.Millisecond)
		}
		began = time.Now()
	}
	if calls++; calls == %[2]d {
		calls = 0
		os.WriteFile(%[1]q+"/took", []byte(time.Since(began).String()), 0o600)
	}
}
`
)

// bareBroker is a broker through its own client library alone.
type bareBroker struct {
	// publish stores a round's messages.
	publish func(topic string, data []byte)
	consume func(topic string, handle func(data []byte, ack func() error))
}

func bareJetStream(t *testing.T, conn *nats.Conn) bareBroker {
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(queueMessages+1),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { t.Error(err) }))
	require.NoError(t, err)
	return bareBroker{
		publish: func(topic string, data []byte) {
			for n := range queueMessages {
				_, err := js.PublishAsync(topic, data)
				require.NoError(t, err)
				if n%1000 == 999 {
					<-js.PublishAsyncComplete()
				}
			}
		},
		consume: func(topic string, handle func([]byte, func() error)) {
			stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: topic, Subjects: []string{topic}})
			require.NoError(t, err)
			consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "bare", MaxAckPending: queueWindow, AckWait: time.Hour})
			require.NoError(t, err)
			consuming, err := consumer.Consume(func(m jetstream.Msg) { handle(m.Data(), m.Ack) })
			require.NoError(t, err)
			t.Cleanup(consuming.Stop)
		},
	}
}

func bareStreaming(t *testing.T, conn *nats.Conn) bareBroker {
	sc, err := stan.Connect(devcluster.StreamingCluster, "bare", stan.NatsConn(conn))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, sc.Close()) })
	return bareBroker{
		publish: func(topic string, data []byte) {
			var stored sync.WaitGroup
			stored.Add(queueMessages)
			for range queueMessages {
				_, err := sc.PublishAsync(topic, data, func(_ string, err error) {
					assert.NoError(t, err)
					stored.Done()
				})
				require.NoError(t, err)
			}
			stored.Wait()
		},
		consume: func(topic string, handle func([]byte, func() error)) {
			_, err := sc.QueueSubscribe(topic, "bare", func(m *stan.Msg) { handle(m.Data, m.Ack) },
				stan.DurableName("bare"), stan.SetManualAckMode(), stan.MaxInflight(queueWindow), stan.AckWait(time.Hour))
			require.NoError(t, err)
		},
	}
}

// barePost calls the handler with a message, and acknowledges it.
func barePost(t *testing.T, url string) func([]byte, func() error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: queueWindow}}
	var posts sync.WaitGroup
	t.Cleanup(posts.Wait)
	return func(data []byte, ack func() error) {
		posts.Go(func() {
			resp, err := client.Post(url, "application/json", bytes.NewReader(data))
			if assert.NoError(t, err) {
				_, err = io.Copy(io.Discard, resp.Body)
				assert.NoError(t, errors.Join(err, resp.Body.Close(), ack()))
			}
		})
	}
}

func TestQueues(t *testing.T) {
	c, dir := harness.Start(t), t.TempDir()
	handler := fmt.Sprintf(queueHandler, dir, queueMessages)
	c.MustRun(t, "apply", harness.Project(t, map[string]string{"handler.go": "package count\n" + handler, "main.bivy.hcl": fmt.Sprintf(`
function "count" {
  environment = "go"
  source      = "handler.go"
  scaling {
    min         = 1
    max         = 1
    concurrency = %d
  }
}`, queueWindow)}))
	harness.WriteFiles(t, dir, map[string]string{
		"main.go": "package main\n" + handler + "func main() { panic(http.ListenAndServe(os.Args[1], http.HandlerFunc(Handler))) }",
	})
	program, address := filepath.Join(dir, "server"), unusedAddress(t)
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, filepath.Join(dir, "main.go")).CombinedOutput()
	require.NoError(t, err, "%s", output)
	url := runBaseline(t, dir, address, program, address)
	conn, err := nats.Connect(c.NATSURL)
	require.NoError(t, err)
	t.Cleanup(conn.Close)

	for _, b := range []struct {
		queueType string
		bareBroker
	}{{api.QueueJetStream, bareJetStream(t, conn)}, {api.QueueNATSStreaming, bareStreaming(t, conn)}} {
		c.MustRun(t, "queue", "create", "-type", b.queueType, "-topic", "through-bivy", "-function", "count", b.queueType)
		harness.Eventually(t, "the queue is active", func() error {
			q, err := c.API(t).Queues().Get(t.Context(), b.queueType)
			if err == nil && q.Status.State != api.TriggerActive {
				err = fmt.Errorf("it is %s", q.Status.State)
			}
			return err
		})
		b.consume("bare", barePost(t, url))
		var bivy, bare []float64
		for range queueRounds {
			bivy, bare = append(bivy, b.round(t, dir, "through-bivy")), append(bare, b.round(t, dir, "bare"))
		}
		t.Logf("%s, by round: Bivy %.0f, bare %.0f", b.queueType, bivy, bare)
		ratio := median(bivy) / median(bare)
		report(t, row{
			Measure: "Queue messages, " + b.queueType, Bivy: fmt.Sprintf("%.0f/s", median(bivy)), Baseline: fmt.Sprintf("bare consumer %.0f/s", median(bare)),
			Ratio: fmt.Sprintf("%.2fx", ratio), Target: "0.5x or more", Holds: ratio >= 0.5,
		})
	}
}

// round returns how many messages a second reach the handler from a backlog.
func (b bareBroker) round(t *testing.T, dir, topic string) float64 {
	b.publish(topic, bytes.Repeat([]byte("1"), 256))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "start"), nil, 0o600))
	var took time.Duration
	harness.Eventually(t, "the round ends", func() error {
		text, err := os.ReadFile(filepath.Join(dir, "took"))
		if err == nil {
			took, err = time.ParseDuration(string(text))
		}
		return err
	})
	require.NoError(t, os.Remove(filepath.Join(dir, "took")))
	return queueMessages / took.Seconds()
}
