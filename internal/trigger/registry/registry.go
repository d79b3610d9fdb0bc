// Package registry lists the brokers and the kinds of trigger. A new one needs no other wiring.
package registry

import (
	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger"
	"github.com/bivyfn/bivy/internal/trigger/broker"
	"github.com/bivyfn/bivy/internal/trigger/broker/jetstream"
	"github.com/bivyfn/bivy/internal/trigger/broker/stan"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
	"github.com/bivyfn/bivy/internal/trigger/queue"
	"github.com/bivyfn/bivy/internal/trigger/timer"
	"github.com/bivyfn/bivy/internal/trigger/watch"
)

// Brokers returns a new broker for each of api.QueueTypes. The server's configuration is read into them afterwards.
func Brokers(nats *natsconn.Config) broker.Set {
	return broker.Set{
		api.QueueJetStream:     jetstream.Broker{NATS: nats},
		api.QueueNATSStreaming: stan.Broker{NATS: nats},
	}
}

// Config is what only some kinds of trigger need.
type Config struct {
	Nomad   *nomad.Client
	Consul  *consul.Client
	Brokers broker.Set
	Watches *watch.Config
}

// Sources returns a new source for each kind that is an api.EventTrigger.
func Sources(c Config) trigger.Sources {
	return trigger.Sources{
		api.KindTimer: &timer.Source{},
		api.KindQueue: queue.New(c.Brokers),
		api.KindWatch: watch.New(c.Watches, c.Nomad, c.Consul),
	}
}
