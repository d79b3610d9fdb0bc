package server

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/trigger/broker"
)

type brokerWithBlock struct {
	broker.Broker
	URL  string `hcl:"url,optional"`
	User string `hcl:"user,optional"`
}

func (*brokerWithBlock) Block() string { return "extra" }

func (b *brokerWithBlock) Validate() error {
	if b.URL == "" {
		return errors.New("extra.url: is required")
	}
	return nil
}

func TestABrokersOwnBlockIsReadLikeAnyOther(t *testing.T) {
	c, b := DefaultConfig(), &brokerWithBlock{}
	c.Brokers["extra"] = b
	require.ErrorContains(t, c.Validate(), "extra.url")
	require.NoError(t, c.Load(configFile(t, "data_dir = \"/d\"\nextra { url = \"a\" }"), configFile(t, `extra { user = "b" }`)))
	require.Equal(t, &brokerWithBlock{URL: "a", User: "b"}, b)
	require.NoError(t, c.Validate())
	for text, want := range map[string]string{`extra { ulr = "a" }`: `Did you mean "url"`, "extra {}\nextra {}": "Duplicate extra block", "other {}": "Unsupported block type"} {
		require.ErrorContains(t, c.Load(configFile(t, text)), want)
	}
}

func TestTheNATSBlockReachesItsBrokers(t *testing.T) {
	c := DefaultConfig()
	require.NoError(t, c.Load(configFile(t, `nats { url = "nats://127.0.0.1:1" }`), configFile(t, "")))
	require.NoError(t, c.Brokers.Require("jetstream"))
	require.ErrorContains(t, c.Brokers.Require("nats-streaming"), "nats.streaming_cluster")
}
