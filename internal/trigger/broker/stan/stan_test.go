package stan

import (
	"testing"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/broker/brokertest"
	"github.com/bivyfn/bivy/internal/trigger/triggertest"
)

func TestSuite(t *testing.T) {
	brokertest.Run(t, func(r *triggertest.Rig) brokertest.Server {
		return brokertest.Server{Type: api.QueueNATSStreaming, Broker: Broker{r.NATS.Config}, Stop: r.NATS.Stop, Start: r.NATS.Start}
	})
}
