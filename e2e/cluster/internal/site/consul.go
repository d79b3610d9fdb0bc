//go:build cluster && linux

package site

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"
)

const consulConfig = `
node_name            = %q
data_dir             = %q
bind_addr            = %q
client_addr          = %q
disable_update_check = true
disable_coordinates  = true
disable_host_node_id = true
log_level            = "warn"

ca_file                = %q
cert_file              = %q
key_file               = %q
verify_incoming_rpc    = true
verify_incoming_https  = %t
verify_outgoing        = true
verify_server_hostname = true

ports {
  https    = 8501
  http     = -1
  dns      = -1
  grpc     = -1
  serf_wan = -1
}
# Half the usual pace, so that a busy machine does not look like a failed node.
gossip_lan {
  probe_interval = "2s"
  probe_timeout  = "1s"
}
`

const consulServerConfig = `
server    = true
bootstrap = true
performance {
  raft_multiplier = 1
}
acl {
  enabled        = true
  default_policy = "deny"
  tokens {
    master = %[1]q
    agent  = %[1]q
  }
}
`

const consulClientConfig = `
retry_join     = [%q]
retry_interval = "1s"
acl {
  enabled        = true
  default_policy = "deny"
  tokens {
    agent = %q
  }
}
`

const agentRules = `
agent_prefix "" { policy = "read" }
node_prefix "" { policy = "write" }
service_prefix "" { policy = "read" }
`

const serverName = "server"

// StopConsul kills the Consul server.
func (s *Site) StopConsul(t testing.TB) {
	t.Helper()
	require.False(t, s.consulServer.Exited(), "Consul is not running")
	s.consulServer.Kill()
}

// StartConsul starts the server on its old data, and waits until it answers through every node that is up.
func (s *Site) StartConsul(t testing.TB) {
	t.Helper()
	require.True(t, s.consulServer.Exited(), "Consul is running")
	require.NoError(t, s.startConsulServer())
	for _, n := range s.Nodes {
		if n.reachable() {
			require.NoError(t, n.awaitConsul())
		}
	}
}

// consulCommand writes an agent's config, and returns its command line.
func (s *Site) consulCommand(name, ip, listen, role, more string) ([]string, error) {
	cert, err := s.issue(role + ".dc1.consul")
	if err != nil {
		return nil, err
	}
	file, err := s.writeConfig(name+"-consul.hcl", fmt.Sprintf(consulConfig,
		name, filepath.Join(s.memory, name, "consul"), ip, listen, s.CAFile, cert.CertFile, cert.KeyFile, s.options.MutualTLS)+more)
	return []string{"consul", "agent", "-config-file", file}, err
}

func (s *Site) startConsulServer() error {
	first := s.consulServer == nil
	argv, err := s.consulCommand(serverName, s.IP, s.IP, "server", fmt.Sprintf(consulServerConfig, s.ConsulToken))
	if err != nil {
		return err
	}
	if s.consulServer, err = s.launch("server-consul", argv...); err != nil {
		return err
	}
	if err := await("the Consul server", s.consulServer, func() error { return consulReady(s.Consul, serverName) }); err != nil || !first {
		return err
	}
	return s.createConsulToken(s.agentToken, agentRules)
}

// startConsul starts the agent again after one known crash, and no other: as a Consul 1.7 client
// with ACLs starts, monitorACLMode can read the list of servers before that exists.
func (n *Node) startConsul() error {
	argv, err := n.site.consulCommand(n.Name, n.IP, "0.0.0.0", "client", fmt.Sprintf(consulClientConfig, n.site.IP, n.site.agentToken))
	if err != nil {
		return err
	}
	for range 20 {
		earlier := n.site.logs()[n.Name+"-consul.log"]
		if n.consulAgent, err = n.launch("consul", argv...); err != nil {
			return err
		}
		err = n.awaitConsul()
		if err == nil || !n.consulAgent.Exited() || !strings.Contains(strings.TrimPrefix(n.consulAgent.Log(), earlier), "monitorACLMode") {
			break
		}
	}
	return err
}

func (n *Node) awaitConsul() error {
	return await("Consul on "+n.Name, n.consulAgent, func() error {
		err := consulReady(n.Consul, n.Name)
		if err != nil {
			// Left alone, agents that have given each other up try again only every 30 s.
			err = errors.Join(err, n.Consul.Agent().Join(n.site.IP, false))
		}
		return err
	})
}

// consulReady waits for more than a leader: an agent starts in a legacy ACL mode,
// and a session needs the node's health check in the catalog.
func consulReady(client *consul.Client, node string) error {
	// Without a leader, other queries sleep for a while before they look again.
	if leader, err := client.Status().Leader(); err != nil || leader == "" {
		return errors.Join(errors.New("no leader"), err)
	}
	if _, _, err := client.ACL().TokenReadSelf(nil); err != nil {
		return err
	}
	checks, _, err := client.Health().Node(node, &consul.QueryOptions{RequireConsistent: true})
	if err != nil {
		return err
	}
	for _, check := range checks {
		if check.CheckID == "serfHealth" && check.Status == consul.HealthPassing {
			return nil
		}
	}
	return errors.New("the node is not healthy")
}
