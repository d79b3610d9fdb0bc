package triggertest

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/devcluster"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// NATS is a server with JetStream and NATS Streaming. Its address stays reserved while it is stopped.
type NATS struct {
	Config *natsconn.Config

	t       *testing.T
	dir     string
	running atomic.Pointer[devcluster.NATS]
}

func startNATS(t *testing.T) *NATS {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	n := &NATS{t: t, dir: t.TempDir(), Config: &natsconn.Config{URL: "nats://" + listener.Addr().String(), StreamingCluster: devcluster.StreamingCluster}}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { n.relay(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		n.Stop()
		relays.Wait()
	})
	n.Start()
	return n
}

func (n *NATS) relay(client net.Conn) {
	defer client.Close()
	running := n.running.Load()
	if running == nil {
		return
	}
	server, err := net.Dial("tcp", strings.TrimPrefix(running.URL, "nats://"))
	if err != nil {
		return
	}
	defer server.Close()
	relay := &proc.Relay{Caller: client, Server: server}
	relay.Start()
	<-relay.Downloaded()
	relay.Finish()
}

// Start follows Stop. The server still has what it had stored.
func (n *NATS) Start() {
	server, err := devcluster.StartNATS(n.dir, 0)
	require.NoError(n.t, err)
	n.running.Store(server)
}

// Stop ends all connections.
func (n *NATS) Stop() {
	if server := n.running.Swap(nil); server != nil {
		server.Stop()
	}
}
