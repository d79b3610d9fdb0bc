package queue

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// outbox has a connection to one broker, for the answers and failures of stored messages.
type outbox struct {
	mu   sync.Mutex
	conn broker.Conn
}

// outboxConn dials when there is need. Each broker has its own lock, so a silent one holds up no other.
func (s *Source) outboxConn(ctx context.Context, queueType string) (broker.Conn, error) {
	if err := s.brokers.Require(queueType); err != nil {
		return nil, err
	}
	o := s.outboxes[queueType]
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.conn != nil {
		select {
		case <-o.conn.Lost():
			o.close()
		default:
			return o.conn, nil
		}
	}
	// Each of those who waited for the lock would wait for a silent broker in turn.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	id := uuid.NewString()
	conn, err := s.brokers.Dial(ctx, queueType, broker.Client{Durable: id, Name: id + "-outbox"})
	if err == nil {
		o.conn = conn
	}
	return conn, err
}

// close needs mu.
func (o *outbox) close() {
	if o.conn != nil {
		o.conn.Close()
		o.conn = nil
	}
}

// Release implements trigger.Releaser.
func (s *Source) Release() {
	for _, o := range s.outboxes {
		o.mu.Lock()
		o.close()
		o.mu.Unlock()
	}
}
