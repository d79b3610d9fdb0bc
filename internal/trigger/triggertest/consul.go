package triggertest

import (
	"context"
	"os"
	"sync"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/devcluster"
)

// agents passes Consul servers from test to test, since one takes seconds to start.
var agents struct {
	sync.Mutex
	// users counts the tests that have a server, or wait for their turn. The last one stops them all.
	users int
	idle  []agent
}

type agent struct {
	*devcluster.Consul
	dir string
}

// parallelConsul makes a test parallel, and returns an empty Consul for it alone.
func parallelConsul(t *testing.T) *consul.Client {
	var mine agent
	agents.Lock()
	agents.users++
	agents.Unlock()
	t.Cleanup(func() {
		agents.Lock()
		defer agents.Unlock()
		if mine.Consul != nil {
			agents.idle = append(agents.idle, mine)
		}
		if agents.users--; agents.users == 0 {
			for _, a := range agents.idle {
				assert.NoError(t, a.Stop())
				assert.NoError(t, os.RemoveAll(a.dir))
			}
			agents.idle = nil
		}
	})
	t.Parallel()

	agents.Lock()
	if len(agents.idle) > 0 {
		mine, agents.idle = agents.idle[0], agents.idle[1:]
	}
	agents.Unlock()
	var err error
	if mine.Consul == nil {
		mine.dir, err = os.MkdirTemp("", "bivy-triggers-")
		require.NoError(t, err)
		mine.Consul, err = devcluster.StartConsul(context.Background(), mine.dir)
		require.NoError(t, err)
	}
	client, err := consul.NewClient(&consul.Config{Address: mine.Addr})
	require.NoError(t, err)
	_, err = client.KV().DeleteTree("", nil)
	require.NoError(t, err)
	return client
}
