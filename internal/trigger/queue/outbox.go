package queue

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// outbox has a connection to each kind of broker, for the answers and failures of stored messages.
type outbox struct {
	brokers broker.Set

	mu    sync.Mutex
	conns map[string]broker.Conn
}

func (o *outbox) connection(ctx context.Context, queueType string) (broker.Conn, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if conn := o.conns[queueType]; conn != nil {
		select {
		case <-conn.Lost():
			conn.Close()
			delete(o.conns, queueType)
		default:
			return conn, nil
		}
	}
	// Each of those who waited for the lock would wait for a silent broker in turn.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	id := uuid.NewString()
	conn, err := o.brokers.Dial(ctx, queueType, broker.Client{Durable: id, Name: id + "-outbox"})
	if err == nil {
		o.conns[queueType] = conn
	}
	return conn, err
}

// Release implements trigger.Releaser.
func (s *Source) Release() {
	s.outbox.mu.Lock()
	defer s.outbox.mu.Unlock()
	for _, conn := range s.outbox.conns {
		conn.Close()
	}
	clear(s.outbox.conns)
}
