// Package devcluster runs a private Consul and Nomad on loopback, for `bivy dev` and for tests.
//
// What the servers store is durable. What runs is not: every start and stop
// ends all processes of the data directory, and discards the Nomad client and temporary files.
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// startTimeout bounds a whole start, which takes seconds on an idle machine.
const startTimeout = 3 * time.Minute

// Config says where a cluster keeps its data.
type Config struct {
	// DataDir is created if it is missing. One cluster at a time may use it.
	DataDir string
	// Logger may be nil. The agents' own logs are files in DataDir/agents.
	Logger hclog.Logger
}

// Cluster is a running Consul server, Nomad server and Nomad client.
type Cluster struct {
	// NomadAddr and ConsulAddr are the URLs of the agents' HTTP APIs.
	NomadAddr, ConsulAddr string
	// NATSPort is kept free for StartNATS. Like the addresses, it outlasts a restart.
	NATSPort int

	supervisor *supervisor
	log        hclog.Logger
	stopOnce   sync.Once
	stopErr    error
}

// Start cleans up after any earlier owner of the data directory, and returns once
// Nomad can place work. ctx bounds only the start: the agents run until Stop.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	log := config.Logger
	if log == nil {
		log = hclog.NewNullLogger()
	}
	consulPath, consulErr := findProgram("consul")
	nomadPath, nomadErr := findProgram("nomad")
	if err := errors.Join(consulErr, nomadErr); err != nil {
		return nil, err
	}
	s, err := startSupervisor(ctx, config.DataDir, log, func(ctx context.Context, s *supervisor) error {
		// Both servers hold their elections at the same time.
		if err := s.launchNomadServer(nomadPath); err != nil {
			return err
		}
		if err := s.startConsul(ctx, consulPath); err != nil {
			return err
		}
		if err := s.await(ctx, "Consul to drop old sessions", s.destroySessions); err != nil {
			return err
		}
		return s.startNomadClient(ctx, nomadPath)
	})
	if err != nil {
		return nil, err
	}
	c := &Cluster{NomadAddr: s.ports.url(nomadHTTP), ConsulAddr: s.ports.url(consulHTTP), NATSPort: s.ports.port(natsClient), supervisor: s, log: log}
	log.Debug("cluster is ready", "nomad", c.NomadAddr, "consul", c.ConsulAddr)
	return c, nil
}

// Done delivers the cause when an agent exits by itself. Stop must still be called.
// After Stop it delivers nothing new, and it is never closed.
func (c *Cluster) Done() <-chan error { return c.supervisor.died }

// Stop purges Bivy's jobs and ends every process and mount of the cluster. It may be called again.
func (c *Cluster) Stop() error {
	c.stopOnce.Do(func() {
		if err := c.supervisor.stopTasks(); err != nil {
			// Closing kills what is left, and the next start purges again.
			c.log.Debug("tasks did not stop in good order", "error", err)
		}
		if err := c.supervisor.close(); err != nil {
			c.stopErr = fmt.Errorf("stopping the cluster: %w", err)
		}
	})
	return c.stopErr
}

// Clean ends the processes and mounts that a killed owner left in a data directory, and keeps the data.
func Clean(dataDir string) error {
	s, err := newSupervisor(dataDir)
	if err != nil {
		return err
	}
	return s.close()
}
