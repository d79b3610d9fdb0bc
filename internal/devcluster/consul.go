package devcluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
)

const nodeName = "bivy-dev"

const consulConfig = `
node_name            = %q
server               = true
bootstrap            = true
bind_addr            = "127.0.0.1"
advertise_addr       = "127.0.0.1"
client_addr          = "127.0.0.1"
disable_update_check = true
disable_coordinates  = true
log_level            = "warn"

ports {
  http     = %d
  server   = %d
  serf_lan = %d
  serf_wan = -1
  dns      = -1
  grpc     = -1
  %s
}
performance {
  raft_multiplier = 1
}
`

// Consul is a running Consul server without a Nomad.
type Consul struct {
	// Addr is the URL of its HTTP API.
	Addr string

	stop func() error
}

// StartConsul starts only Consul, for tests that need no Nomad. A later start
// on the same dir has the same data, and the same address if that is still free.
func StartConsul(ctx context.Context, dir string) (*Consul, error) {
	program, err := findProgram("consul")
	if err != nil {
		return nil, err
	}
	s, err := startSupervisor(ctx, dir, hclog.NewNullLogger(), func(ctx context.Context, s *supervisor) error {
		return s.startConsul(ctx, program)
	})
	if err != nil {
		return nil, err
	}
	return &Consul{Addr: s.ports.url(consulHTTP), stop: sync.OnceValue(s.close)}, nil
}

// Stop ends the server. It may be called again.
func (c *Consul) Stop() error { return c.stop() }

func (s *supervisor) startConsul(ctx context.Context, program string) error {
	extraPorts, err := newerConsulPorts(ctx, program)
	if err != nil {
		return err
	}
	// The agent would announce the services of the last run again. From 1.15 it would also refuse
	// to start if server_metadata.json is a week old, which protects peers that this server lacks.
	for _, stale := range []string{"services", "checks", "server_metadata.json"} {
		if err := os.RemoveAll(s.path("consul", stale)); err != nil {
			return err
		}
	}
	config := fmt.Sprintf(consulConfig, nodeName,
		s.ports.port(consulHTTP), s.ports.port(consulRPC), s.ports.port(consulSerf), extraPorts)
	if err := s.launch("consul", program, "-config-file", config); err != nil {
		return err
	}
	return s.await(ctx, "Consul", s.consulReady)
}

// newerConsulPorts turns off a fixed port that Consul opens from 1.14, with a setting that older versions refuse.
func newerConsulPorts(ctx context.Context, program string) (string, error) {
	output, err := exec.CommandContext(ctx, program, "version").Output()
	if err != nil {
		return "", fmt.Errorf("running %s version: %w", program, errors.Join(ctx.Err(), err))
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(output), "Consul v%d.%d", &major, &minor); err == nil && major == 1 && minor < 14 {
		return "", nil
	}
	return "grpc_tls = -1", nil
}

// unpooled leaves no connection behind and uses no proxy.
var unpooled = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s *supervisor) consulClient() (*consul.Client, error) {
	return consul.NewClient(&consul.Config{Address: s.ports.address(consulHTTP), Scheme: "http", HttpClient: unpooled})
}

// consulReady waits for more than a leader: a session needs the node's health check in the catalog.
func (s *supervisor) consulReady(ctx context.Context) error {
	client, err := s.consulClient()
	if err != nil {
		return err
	}
	if leader, err := client.Status().LeaderWithQueryOptions(new(consul.QueryOptions).WithContext(ctx)); err != nil || leader == "" {
		return errors.Join(errors.New("no leader"), err)
	}
	checks, _, err := client.Health().Node(nodeName, (&consul.QueryOptions{RequireConsistent: true}).WithContext(ctx))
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

// destroySessions frees the locks of a killed run, which would otherwise hold until their TTL ends.
func (s *supervisor) destroySessions(ctx context.Context) error {
	client, err := s.consulClient()
	if err != nil {
		return err
	}
	sessions, _, err := client.Session().List(new(consul.QueryOptions).WithContext(ctx))
	if err != nil {
		return err
	}
	for _, session := range sessions {
		if _, err := client.Session().Destroy(session.ID, new(consul.WriteOptions).WithContext(ctx)); err != nil {
			return err
		}
	}
	return nil
}
