package natsconn

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

// RequestTimeout bounds each request to NATS.
const RequestTimeout = 10 * time.Second

// Link is the part of a broker.Conn that JetStream and NATS Streaming have in common.
type Link struct {
	NATS *nats.Conn
	lost chan error
}

// Link returns a connection that does not reconnect.
func (c *Config) Link(client broker.Client) (l *Link, err error) {
	l = &Link{lost: make(chan error, 1)}
	l.NATS, err = c.Connect("bivy-queue-"+client.Name, nats.NoReconnect(),
		nats.ClosedHandler(func(*nats.Conn) { l.Lose(errors.New("the connection to NATS was lost")) }),
		// A refused permission is reported in no other way.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { l.Lose(fmt.Errorf("NATS: %w", err)) }))
	return l, err
}

// Lose has Lost yield a cause.
func (l *Link) Lose(cause error) {
	select {
	case l.lost <- cause:
	default:
	}
}

// Lost implements broker.Conn.
func (l *Link) Lost() <-chan error { return l.lost }

// Ping implements broker.Conn.
func (l *Link) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return l.NATS.FlushWithContext(ctx)
}

// MessageID has the time in it, since sequences start again when a topic's storage is replaced.
// The IDs of stored events are made from it, so its form cannot change.
func MessageID(sequence uint64, stored time.Time) broker.ID {
	return broker.ID("{" + strconv.FormatUint(sequence, 10) + " " + strconv.FormatInt(stored.UnixNano(), 10) + "}")
}
