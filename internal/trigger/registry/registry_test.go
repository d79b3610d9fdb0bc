package registry

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

func TestEachTypeOfQueueHasABrokerThatIsOffByDefault(t *testing.T) {
	brokers := Brokers(&natsconn.Config{})
	require.ElementsMatch(t, api.QueueTypes(), slices.Collect(maps.Keys(brokers)))
	require.NoError(t, brokers.Validate())
	for _, queueType := range append(api.QueueTypes(), "no-such-broker") {
		require.True(t, api.HasCode(brokers.Require(queueType), api.ErrorNotImplemented), queueType)
	}
}

func TestEachKindOfTriggerHasASourceOrIsRefused(t *testing.T) {
	sources := Sources(Config{})
	for _, kind := range api.Kinds() {
		_, runs := kind.New().(api.EventTrigger)
		require.Equal(t, runs, sources[kind] != nil, kind)
		delete(sources, kind)
		require.Equal(t, runs, sources.Admit(kind.New()) != nil, kind)
	}
}
