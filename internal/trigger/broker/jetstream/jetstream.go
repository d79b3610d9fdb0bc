// Package jetstream is the broker for NATS JetStream. A subscription is a durable pull consumer.
package jetstream

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// Broker takes its settings from the server's nats block.
type Broker struct{ NATS *natsconn.Config }

// Require implements broker.Broker.
func (b Broker) Require() error { return b.NATS.Require() }

// Dial implements broker.Broker.
func (b Broker) Dial(_ context.Context, client broker.Client) (broker.Conn, error) {
	link, err := b.NATS.Link(client)
	if err != nil {
		return nil, err
	}
	api, err := jetstream.New(link.NATS)
	if err != nil {
		link.NATS.Close()
		return nil, err
	}
	return &conn{Link: link, api: api, durable: client.Durable, replicas: b.NATS.Replicas}, nil
}
