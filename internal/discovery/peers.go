package discovery

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	peerTTL = 15 * time.Second
	// peerExpiry is Consul's minimum.
	peerExpiry = time.Minute
)

// announceRetry stays short, since a server gets no calls from others while it is not listed.
var announceRetry = blocking.Backoff{First: 250 * time.Millisecond, Max: time.Second}

// TLSTag marks a server's service whose port speaks TLS.
const TLSTag = "scheme=https"

// metaEncryptsRPC marks the services of a server whose RPC port takes TLS whatever its configuration.
const metaEncryptsRPC = "rpc_tls"

// Peer is a healthy server that offers a service.
type Peer struct {
	// ID is the same for all of one process's services.
	ID      string
	Address string
	// TLS says that the service has TLSTag.
	TLS bool
	// EncryptsRPC is false for a release that takes RPC by TLS only if it has a tls block.
	EncryptsRPC bool
}

// URL is where the service answers.
func (p Peer) URL() string {
	if p.TLS {
		return "https://" + p.Address
	}
	return "http://" + p.Address
}

// Announce keeps a service registered and healthy until ctx ends, and then withdraws it.
func (c *Catalog) Announce(ctx context.Context, service, id, address string, tags []string) error {
	host, port := splitAddress(address)
	serviceID := service + "-" + id
	registration := &consul.AgentServiceRegistration{
		ID: serviceID, Name: service, Address: host, Port: port, Tags: tags,
		Meta: map[string]string{metaEncryptsRPC: "true"},
		Check: &consul.AgentServiceCheck{
			CheckID:                        serviceID,
			TTL:                            peerTTL.String(),
			Status:                         consul.HealthPassing,
			DeregisterCriticalServiceAfter: peerExpiry.String(),
		},
	}
	agent, registered := c.consul.Agent(), false
	// After a failure the agent may have lost the service, so it is registered again.
	renew := func() (err error) {
		if registered {
			err = agent.UpdateTTLOpts(serviceID, "", consul.HealthPassing, queryOptions(ctx, 0))
		} else {
			err = agent.ServiceRegisterOpts(registration, consul.ServiceRegisterOpts{}.WithContext(ctx))
		}
		registered = err == nil
		return err
	}
	warn := func(err error) { c.log.Warn("cannot register in Consul; retrying", "service", service, "error", err) }
	for ctx.Err() == nil && announceRetry.Do(ctx, renew, warn) == nil {
		blocking.Sleep(ctx, peerTTL/3)
	}
	brief, done := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer done()
	_ = agent.ServiceDeregisterOpts(serviceID, queryOptions(brief, 0)) // it expires anyway
	return nil
}

// ForgetPeers withdraws the local agent's servers, for a caller who knows that they are dead.
func (c *Catalog) ForgetPeers(ctx context.Context) error {
	services, err := c.consul.Agent().ServicesWithFilterOpts("", queryOptions(ctx, 0))
	for id, entry := range services {
		if name := entry.Service; err == nil && (name == RouterService || name == APIService || name == ServerService) {
			err = c.consul.Agent().ServiceDeregisterOpts(id, queryOptions(ctx, 0))
		}
	}
	return err
}

// Peers lists the healthy servers of a service.
func (c *Catalog) Peers(ctx context.Context, service string) ([]Peer, error) {
	peers, _, err := c.peers(ctx, service, 0)
	return peers, err
}

// WatchPeers calls fn with Peers, at the start and after each change.
func (c *Catalog) WatchPeers(ctx context.Context, service string, fn func([]Peer)) error {
	return blocking.Watch(ctx, c.log, func(ctx context.Context, waitIndex uint64) ([]Peer, uint64, error) {
		return c.peers(ctx, service, waitIndex)
	}, fn)
}

func (c *Catalog) peers(ctx context.Context, service string, waitIndex uint64) ([]Peer, uint64, error) {
	entries, meta, err := c.consul.Health().Service(service, "", true, queryOptions(ctx, waitIndex))
	if err != nil {
		return nil, 0, err
	}
	peers := make([]Peer, len(entries))
	for i, entry := range entries {
		peers[i] = Peer{
			ID:          strings.TrimPrefix(entry.Service.ID, service+"-"),
			Address:     joinAddress(cmp.Or(entry.Service.Address, entry.Node.Address), entry.Service.Port),
			TLS:         slices.Contains(entry.Service.Tags, TLSTag),
			EncryptsRPC: entry.Service.Meta[metaEncryptsRPC] == "true",
		}
	}
	return peers, meta.LastIndex, nil
}
