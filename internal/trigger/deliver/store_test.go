package deliver

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	jsbroker "github.com/bivyfn/bivy/internal/trigger/broker/jetstream"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// startStore runs a broker whose one account has these JetStream limits.
func startStore(t *testing.T, limits string) (*Store, jetstream.JetStream) {
	file := filepath.Join(t.TempDir(), "nats.conf")
	require.NoError(t, os.WriteFile(file, []byte("accounts { A { users: [{user: a, password: a}], jetstream { "+limits+" } } }"), 0o600))
	options, err := natsserver.ProcessConfigFile(file)
	require.NoError(t, err)
	options.Host, options.Port, options.JetStream, options.StoreDir = "127.0.0.1", natsserver.RANDOM_PORT, true, t.TempDir()
	options.NoSigs, options.NoLog, options.AuthTimeout = true, true, 60
	server, err := natsserver.NewServer(options)
	require.NoError(t, err)
	server.Start()
	t.Cleanup(func() { server.Shutdown(); server.WaitForShutdown() })
	require.True(t, server.ReadyForConnections(time.Minute))
	s := NewStore(&natsconn.Config{URL: server.ClientURL(), User: "a", Password: "a"}, StoreConfig{Retention: time.Hour, DeadLetterRetention: time.Hour})
	t.Cleanup(s.Close)
	js, err := s.Connection()
	require.NoError(t, err)
	return s, js
}

func enqueue(t *testing.T, s *Store, id string) *Call {
	call := NewCall("default", api.FunctionShare{Name: "f"}, Request{Body: []byte("body")})
	call.ID = id
	require.NoError(t, s.Enqueue(t.Context(), call))
	return call
}

func TestStreamsFitAnAccountThatRequiresASize(t *testing.T) {
	s, _ := startStore(t, "max_file: 200MB, max_bytes_required: true, disk_max_stream_bytes: 50MB")
	enqueue(t, s, "a")
	conn, err := jsbroker.Broker{NATS: s.nats}.Dial(t.Context(), broker.Client{Durable: "uid", Name: "uid"})
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.(broker.Preparer).Prepare(t.Context(), "orders"))
	require.NoError(t, conn.Publish(t.Context(), "orders", broker.Content{Data: []byte("hello")}))
	page, err := s.List(t.Context(), "default", api.InvocationQuery{})
	require.NoError(t, err)
	require.Len(t, page.Items, 1)
}

// laxBroker notes the most replicas that an update asked for. Older releases of NATS take any number.
type laxBroker struct {
	jetstream.JetStream
	replicas int
}

func (b *laxBroker) UpdateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	b.replicas = max(b.replicas, config.Replicas)
	return b.JetStream.UpdateStream(ctx, config)
}

func TestALoneBrokerIsAskedForNoReplicas(t *testing.T) {
	s, js := startStore(t, "")
	enqueue(t, s, "a")
	lax := &laxBroker{JetStream: js}
	for _, s.nats.Replicas = range []int{0, 3} {
		s.config.Retention += time.Hour
		require.NoError(t, s.prepare(t.Context(), lax))
		require.Equal(t, 1, lax.replicas)
	}
}

func TestAnEventIsStoredOnceWhicheverFunctionItGoesTo(t *testing.T) {
	s, js := startStore(t, "")
	store := func(function string) error {
		event := NewEvent(&api.Queue{Metadata: api.Metadata{Namespace: "default"}}, "a", "message 1", Request{Body: make([]byte, MaxBody+1)})
		event.Function = function
		return s.Enqueue(t.Context(), event)
	}
	require.NoError(t, store("f"))
	for _, function := range []string{"f", "g"} {
		require.True(t, api.HasCode(store(function), api.ErrorConflict), function)
	}
	call, err := s.Load(t.Context(), Ref{"default", "f", "a", 1})
	require.NoError(t, err)
	require.NoError(t, s.Remove(t.Context(), call))
	calls, err := js.Stream(t.Context(), callStream.name())
	require.NoError(t, err)
	require.Zero(t, calls.CachedInfo().State.Msgs, "no part of a body is left")
}

func TestACallThatIsQueuedAlreadyIsAConflict(t *testing.T) {
	s, _ := startStore(t, "")
	require.True(t, api.HasCode(s.Enqueue(t.Context(), enqueue(t, s, "a")), api.ErrorConflict))
	require.True(t, isOutdated(&jetstream.APIError{ErrorCode: 10164}), "a replicated stream's answer while the first write is under way")
}

func TestACallThatAFollowerAnnouncesEarlyIsNotTakenForFinished(t *testing.T) {
	s, _ := startStore(t, "")
	ref := Ref{"default", "f", "a", 1}
	_, err := s.Load(t.Context(), ref)
	require.ErrorIs(t, err, ErrBehind)
	enqueue(t, s, "a")
	call, err := s.Load(t.Context(), ref)
	require.NoError(t, err)
	require.NoError(t, s.Remove(t.Context(), call))
	call, err = s.Load(t.Context(), ref)
	require.NoError(t, err)
	require.Nil(t, call)
}

func TestAttemptsOutlastTheResults(t *testing.T) {
	s, js := startStore(t, "")
	enqueue(t, s, "a")
	call, err := s.Load(t.Context(), Ref{"default", "f", "a", 1})
	require.NoError(t, err)
	call.Advance(Progress{Attempts: 3, Failures: 2}, nil)
	require.NoError(t, s.Save(t.Context(), call))
	results, err := js.Stream(t.Context(), resultStream.name())
	require.NoError(t, err)
	require.NoError(t, results.Purge(t.Context()))
	call, err = s.Load(t.Context(), Ref{"default", "f", "a", 1})
	require.NoError(t, err)
	require.Equal(t, Progress{Attempts: 3, Failures: 2}, call.Progress())
}

func TestOnlyAUniquePrefixNamesACall(t *testing.T) {
	s, _ := startStore(t, "")
	enqueue(t, s, "ab1")
	enqueue(t, s, "ab2")
	id, err := s.Expand(t.Context(), "default", "AB2")
	require.NoError(t, err)
	require.Equal(t, "ab2", id)
	_, err = s.Expand(t.Context(), "default", "ab")
	require.ErrorContains(t, err, "ab1 and ab2")
	_, err = s.Expand(t.Context(), "other", "ab2")
	require.True(t, api.HasCode(err, api.ErrorNotFound), err)
}
