package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/agentclient"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

// Cluster is Nomad and Consul, as the operator reaches them.
type Cluster struct {
	nomad  *nomad.Client
	consul *consul.Client
	// say reports progress.
	say func(format string, args ...any)
}

// Connect uses the standard NOMAD_* and CONSUL_* variables, and contacts neither agent.
func Connect(say func(format string, args ...any)) (*Cluster, error) {
	return connect(agentclient.Config{}, agentclient.Config{}, say)
}

func connect(nomadAgent, consulAgent agentclient.Config, say func(format string, args ...any)) (c *Cluster, err error) {
	c = &Cluster{say: say}
	if c.nomad, err = agentclient.Nomad(nomadAgent); err == nil {
		c.consul, err = agentclient.Consul(consulAgent, 0)
	}
	return c, err
}

func (c *Cluster) catalog() *discovery.Catalog {
	return discovery.NewCatalog(c.consul, hclog.NewNullLogger())
}

func query(ctx context.Context) *nomad.QueryOptions {
	return (&nomad.QueryOptions{Namespace: Namespace}).WithContext(ctx)
}

func write(ctx context.Context) *nomad.WriteOptions {
	return (&nomad.WriteOptions{Namespace: Namespace}).WithContext(ctx)
}

func consulQuery(ctx context.Context) *consul.QueryOptions {
	return (&consul.QueryOptions{}).WithContext(ctx)
}

func consulWrite(ctx context.Context) *consul.WriteOptions {
	return (&consul.WriteOptions{}).WithContext(ctx)
}

// agentReply returns what Nomad or Consul answered to a request that failed. The status is 0 if neither did.
func agentReply(err error) (status int, body string) {
	if reply, ok := errors.AsType[consul.StatusError](err); ok {
		return reply.Code, reply.Body
	}
	return nomadjob.Reply(err)
}

func isForbidden(err error) bool {
	status, _ := agentReply(err)
	return status == http.StatusForbidden
}

// aclsAreOff goes by the body, since neither agent keeps a status for this alone.
func aclsAreOff(err error) bool {
	_, body := agentReply(err)
	return strings.Contains(body, "ACL support disabled")
}

func nomadHasACLs(ctx context.Context, client *nomad.Client) (bool, error) {
	self, _, err := client.ACLTokens().Self(query(ctx))
	if aclsAreOff(err) || err == nil && self.AccessorID == "acls-disabled" {
		return false, nil
	}
	return true, doing("asking Nomad about the token in NOMAD_TOKEN", err)
}

func consulHasACLs(ctx context.Context, client *consul.Client) (bool, error) {
	_, _, err := client.ACL().TokenReadSelf(consulQuery(ctx))
	if aclsAreOff(err) {
		return false, nil
	}
	return true, doing("asking Consul about the token in CONSUL_HTTP_TOKEN", err)
}

// doing says what was being done, if it failed.
func doing(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
