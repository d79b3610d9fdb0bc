// Package stan is the broker for NATS Streaming, which has no keys or headers. A subscription is a durable queue group.
package stan

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/stan.go"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

const (
	queueGroup = "bivy"
	// envelope is room for what NATS Streaming wraps around a message.
	envelope = 1024
)

// Broker takes its settings from the server's nats block.
type Broker struct{ NATS *natsconn.Config }

// Require implements broker.Broker.
func (b Broker) Require() error {
	if err := b.NATS.Require(); err != nil {
		return err
	}
	if b.NATS.StreamingCluster == "" {
		return api.Errorf(api.ErrorNotImplemented, "a nats-streaming queue needs nats.streaming_cluster in the server's configuration")
	}
	return nil
}

type conn struct {
	*natsconn.Link
	stan    stan.Conn
	durable string
}

// Dial implements broker.Broker.
func (b Broker) Dial(_ context.Context, client broker.Client) (broker.Conn, error) {
	link, err := b.NATS.Link(client)
	if err != nil {
		return nil, err
	}
	// With a fixed client ID the server drops a dead predecessor at once, and frees its messages.
	session, err := stan.Connect(b.NATS.StreamingCluster, "bivy-"+client.Name, stan.NatsConn(link.NATS),
		stan.ConnectWait(natsconn.RequestTimeout), stan.PubAckWait(natsconn.RequestTimeout), stan.Pings(5, 3),
		stan.SetConnectionLostHandler(func(_ stan.Conn, err error) { link.Lose(fmt.Errorf("NATS Streaming: %w", err)) }))
	if err != nil {
		link.NATS.Close()
		return nil, fmt.Errorf("NATS Streaming: connecting to the cluster %q: %w", b.NATS.StreamingCluster, err)
	}
	return &conn{link, session, client.Durable}, nil
}

func (c *conn) join(topic string, handle stan.MsgHandler, options ...stan.SubscriptionOption) (stan.Subscription, error) {
	joined, err := c.stan.QueueSubscribe(topic, queueGroup, handle, append(options, stan.DurableName(c.durable), stan.SetManualAckMode())...)
	if err != nil {
		return nil, fmt.Errorf("NATS Streaming: subscribing to %q: %w", topic, err)
	}
	return joined, nil
}

// Subscribe goes on delivering after ctx ends, since a closed subscription cannot acknowledge.
func (c *conn) Subscribe(_ context.Context, s broker.Subscription) error {
	_, err := c.join(s.Topic, func(m *stan.Msg) {
		stored := time.Unix(0, m.Timestamp)
		s.Handle(broker.Message{
			Content: broker.Content{Data: m.Data}, ID: natsconn.MessageID(m.Sequence, stored), Position: m.Sequence, Stored: stored,
			Repeated: m.Redelivered, Ack: m.Ack,
		})
	}, stan.MaxInflight(s.Window), stan.AckWait(max(s.Longest, time.Second)))
	return err
}

// Unsubscribe joins the group, because only its last member can delete it.
func (c *conn) Unsubscribe(_ context.Context, topic string) error {
	joined, err := c.join(topic, func(*stan.Msg) {}, stan.MaxInflight(1))
	if err != nil {
		return err
	}
	return joined.Unsubscribe()
}

func (c *conn) Publish(ctx context.Context, topic string, content broker.Content) error {
	if len(content.Data) > c.MaxSize() {
		return broker.ErrTooLarge
	}
	// The library may report both a failure to send and a closed connection.
	stored := make(chan error, 2)
	if _, err := c.stan.PublishAsync(topic, content.Data, func(_ string, err error) { stored <- err }); err != nil {
		return err
	}
	select {
	case err := <-stored:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(natsconn.RequestTimeout):
		return stan.ErrTimeout
	}
}

func (c *conn) MaxSize() int { return int(c.NATS.MaxPayload()) - envelope }

func (c *conn) Close() {
	// A silent server must not hold up a shutdown.
	defer time.AfterFunc(2*time.Second, c.NATS.Close).Stop()
	_ = c.stan.Close() // if the server missed it, the next connection replaces this one
	c.NATS.Close()
}
