package queue

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// silent is a broker whose dials last until their context ends.
type silent struct{ broker.Broker }

func (silent) Require() error { return nil }

func (silent) Dial(ctx context.Context, _ broker.Client) (broker.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// idle is a broker, and a connection to it, that has no messages.
type idle struct {
	broker.Conn
	ping error
}

func (idle) Require() error                                             { return nil }
func (i idle) Dial(context.Context, broker.Client) (broker.Conn, error) { return i, nil }
func (idle) Subscribe(context.Context, broker.Subscription) error       { return nil }
func (idle) Lost() <-chan error                                         { return nil }
func (i idle) Ping(context.Context) error                               { return i.ping }

func TestASilentBrokerHoldsUpNoStoredMessageOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(broker.Set{"silent": silent{}, "idle": idle{}})
		go func() { _, _ = s.outboxConn(t.Context(), "silent") }()
		synctest.Wait()
		_, err := s.outboxConn(t.Context(), "idle")
		require.NoError(t, err)
	})
}

func TestAQuietBacklogEndsOnlyIfItsBrokerAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, ping := range []error{nil, errors.New("gone")} {
			began := time.Now()
			require.Equal(t, ping, drain(t.Context(), idle{ping: ping}, "in", began, nil))
			require.Greater(t, time.Since(began), quietEnd)
		}
	})
}
