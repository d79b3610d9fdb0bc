package install

import (
	"context"
	"errors"
	"fmt"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

// Result is how an installation stands.
type Result struct {
	// Changed is false if the servers were left alone.
	Changed bool `json:"changed"`
	// APIs and Routers are URLs.
	APIs    []string `json:"apis"`
	Routers []string `json:"routers"`
}

// Install makes the cluster run a plan, and returns once all its servers are ready.
func (c *Cluster) Install(ctx context.Context, p *Plan) (*Result, error) {
	if err := c.checkVolume(ctx, p.options); err != nil {
		return nil, err
	}
	t, err := c.ensureTokens(ctx, p)
	if err == nil {
		err = c.trustConnectCA(ctx, p)
	}
	if err == nil && p.binary.arch == "" && p.config.Workers.Platform == "" {
		p.binary.arch, err = c.chooseArch(ctx, p.options)
	}
	if err != nil {
		return nil, err
	}
	if p.usesRole() {
		c.say("The servers take their S3 keys from their nodes' IAM role. Functions on those nodes can take them too, unless a firewall stops them")
	}
	if _, _, err = c.nomad.Namespaces().Info(Namespace, query(ctx)); nomadjob.NotFound(err) {
		_, err = c.nomad.Namespaces().Register(&nomad.Namespace{Name: Namespace, Description: mark}, write(ctx))
	}
	if err != nil {
		return nil, doing("making the Nomad namespace "+Namespace, err)
	}
	variable, err := c.readVariable(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.storeFiles(ctx, variable, p.secrets(t)); err != nil {
		return nil, err
	}
	result := &Result{}
	if result.Changed, err = c.submit(ctx, p.job(variable.Items[saltItem], t)); err != nil {
		return nil, err
	}
	if err := c.awaitServers(ctx); err != nil {
		return nil, err
	}
	// The version before is no longer one to revert to.
	if err := c.storeFiles(ctx, variable, p.secrets(t)); err != nil {
		return nil, err
	}
	if result.APIs, err = c.urls(ctx, discovery.APIService); err != nil {
		return nil, err
	}
	result.Routers, err = c.urls(ctx, discovery.RouterService)
	return result, err
}

func (c *Cluster) ensureTokens(ctx context.Context, p *Plan) (t tokens, err error) {
	nomadACLs, err := nomadHasACLs(ctx, c.nomad)
	if err != nil {
		return t, err
	}
	consulACLs, err := consulHasACLs(ctx, c.consul)
	if err != nil {
		return t, err
	}
	if !nomadACLs && p.exposesAPI() && !p.config.API.AllowUnauthenticated {
		return t, errors.New(`with Nomad's ACLs off, anyone who reaches the API could run code in the cluster: turn them on, or set api.address = "127.0.0.1:4680" or api.allow_unauthenticated`)
	}
	if nomadACLs && p.config.Nomad.Token == "" {
		if t.nomad, err = c.ensureNomadToken(ctx); err != nil {
			return t, doing("making the servers' Nomad token, which takes a management token (or set nomad.token)", err)
		}
	}
	if consulACLs {
		// One who brings tokens of their own sees to roles too.
		if err := c.ensureLoginRoles(ctx); err != nil && !isForbidden(err) {
			return t, doing("preparing Consul for the servers' workload identity", err)
		}
	}
	if consulACLs && p.config.Consul.Token == "" {
		t.consul, err = c.ensureConsulToken(ctx, ConsulPolicy(p.config))
	}
	return t, doing(`making the servers' Consul token, which takes acl = "write" (or set consul.token)`, err)
}

// checkVolume refuses a host volume that would give a server other files after a move.
func (c *Cluster) checkVolume(ctx context.Context, o Options) error {
	if o.Volume == "" || o.Shared || strings.HasPrefix(o.Volume, csiPrefix) {
		return nil
	}
	nodes, err := readNodes(ctx, c.nomad)
	var holders []string
	for _, node := range nodes {
		if node.HostVolumes[o.Volume] != nil {
			holders = append(holders, node.Name)
		}
	}
	if len(holders) > 1 {
		return fmt.Errorf("archives would be lost when the server moves between %s, which all have the host volume %q: pass -shared if they have the same files",
			strings.Join(holders, ", "), o.Volume)
	}
	return err
}

func readNodes(ctx context.Context, client *nomad.Client) ([]*nomad.Node, error) {
	stubs, _, err := client.Nodes().List(query(ctx))
	var nodes []*nomad.Node
	for _, stub := range stubs {
		node, _, err := client.Nodes().Info(stub.ID, query(ctx))
		if err == nil {
			nodes = append(nodes, node)
		} else if !nomadjob.NotFound(err) {
			return nil, doing("reading the node "+stub.Name, err)
		}
	}
	return nodes, doing("listing Nomad's nodes", err)
}

func (c *Cluster) urls(ctx context.Context, service string) ([]string, error) {
	peers, err := c.catalog().Peers(ctx, service)
	urls := make([]string, len(peers))
	for i, peer := range peers {
		urls[i] = peer.URL()
	}
	return urls, doing("asking Consul for "+service, err)
}
