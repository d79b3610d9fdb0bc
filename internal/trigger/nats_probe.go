package trigger

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Probe connects as a server would, checks that JetStream is on, and returns the server's version.
func (c *NATSConfig) Probe(ctx context.Context) (string, error) {
	conn, err := c.connect("bivy-doctor")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	streams, err := jetstream.New(conn)
	if err == nil {
		_, err = streams.AccountInfo(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("JetStream: %w", err)
	}
	return conn.ConnectedServerVersion(), nil
}
