package install

import (
	"context"
	"errors"
	"fmt"
	"strings"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/agentclient"
	"github.com/bivyfn/bivy/internal/discovery"
)

const (
	probeName = "bivy-doctor"
	policyFix = "Give the token the policy that `bivy install -dry-run` prints, or run `bivy install` again"
)

// serversToken picks the token that servers use: the configuration's, the one that Install made, or the operator's.
func serversToken(configured, made string, operator agentclient.Config) (agentclient.Config, string) {
	switch {
	case configured != "":
		operator.Token = configured
		return operator, "The configuration's token"
	case made != "":
		operator.Token = made
		return operator, "The installed servers' token"
	}
	return operator, "Your token"
}

// permissionCheck collects what a token is refused. Other errors are expected, as most requests name what does not exist.
type permissionCheck struct{ lacks []string }

func (t *permissionCheck) try(permission string, err error) {
	// A transaction's errors have no type, and Nomad gives some refusals the status 500.
	if isForbidden(err) || strings.Contains(strings.ToLower(fmt.Sprint(err)), "permission denied") {
		t.lacks = append(t.lacks, permission)
	}
}

func (t *permissionCheck) finding(ctx context.Context, whose string) Finding {
	if ctx.Err() != nil {
		return fail("The agent stopped answering", "See the agent's log")
	}
	if len(t.lacks) > 0 {
		return fail(whose+" lacks "+strings.Join(t.lacks, ", "), policyFix)
	}
	return pass("%s passes every trial", whose)
}

func (d *doctor) checkNomadToken(ctx context.Context) Finding {
	if on, _ := nomadHasACLs(ctx, d.nomad); !on { // a bad token shows below
		return warn("ACLs are off, so whoever reaches Bivy's API can run code", "Turn Nomad's ACLs on, or keep the API on loopback")
	}
	var made string
	if stubs, _ := d.nomadTokens(ctx); len(stubs) > 0 { // only a management token sees any
		if token, _, err := d.nomad.ACLTokens().Info(stubs[0].AccessorID, query(ctx)); err == nil {
			made = token.SecretID
		}
	}
	agent, whose := serversToken(d.config.Nomad.Token, made, d.nomadAgent)
	client, err := agentclient.Nomad(agent)
	if err != nil {
		return fail(err, "Correct the nomad block")
	}
	q := (&nomad.QueryOptions{Namespace: api.DefaultNamespace}).WithContext(ctx)
	w := (&nomad.WriteOptions{Namespace: api.DefaultNamespace}).WithContext(ctx)
	var t permissionCheck
	_, _, err = client.Jobs().List(q)
	t.try("list-jobs", err)
	_, _, err = client.Jobs().Info(probeName, q)
	t.try("read-job", err)
	job := nomad.NewBatchJob(probeName, probeName, "", 50).AddTaskGroup(nomad.NewTaskGroup("probe", 0).AddTask(nomad.NewTask("probe", "exec")))
	_, _, err = client.Jobs().Plan(job, false, w)
	t.try("submit-job", err)
	_, _, err = client.Jobs().Dispatch(probeName, nil, nil, "", w)
	t.try("dispatch-job", err)
	// The client's own method reports a refusal as a missing variable.
	_, err = client.Raw().Query("/v1/var/"+probeName, &struct{}{}, q)
	t.try("read on variables", err)
	_, _, err = client.Nodes().List(q)
	t.try("read on nodes", err)
	return t.finding(ctx, whose)
}

func (d *doctor) checkConsulToken(ctx context.Context) Finding {
	if on, _ := consulHasACLs(ctx, d.consul); !on { // a bad token shows below
		return warn("ACLs are off, so whoever reaches Consul, functions too, can read Bivy's signing key", "Turn Consul's ACLs on, with default_policy = \"deny\"")
	}
	var made string
	if entries, _ := d.consulTokens(ctx); len(entries) > 0 { // only a token that may read ACLs sees any
		if token, _, err := d.consul.ACL().TokenRead(entries[0].AccessorID, consulQuery(ctx)); err == nil && token.SecretID != "<hidden>" {
			made = token.SecretID
		}
	}
	agent, whose := serversToken(d.config.Consul.Token, made, d.consulAgent)
	client, err := agentclient.Consul(agent, 0)
	if err != nil {
		return fail(err, "Correct the consul block")
	}
	var t permissionCheck
	t.tryWrite(ctx, client, "write on the keys "+keyPrefix, &consul.TxnOp{KV: &consul.KVTxnOp{Verb: consul.KVSet, Key: keyPrefix + probeName}})
	t.tryWrite(ctx, client, "write on the node "+discovery.InstancesNode, &consul.TxnOp{Node: &consul.NodeTxnOp{
		Verb: consul.NodeSet, Node: consul.Node{Node: discovery.InstancesNode, Address: "127.0.0.1"},
	}})
	for _, name := range ownServices {
		t.tryWrite(ctx, client, "write on the service "+name, &consul.TxnOp{Service: &consul.ServiceTxnOp{
			Verb: consul.ServiceSet, Node: discovery.InstancesNode, Service: consul.AgentService{ID: probeName, Service: name},
		}})
	}
	session, _, err := client.Session().CreateNoChecks(&consul.SessionEntry{Name: probeName, TTL: "10s"}, consulWrite(ctx))
	if t.try("write on sessions", err); err == nil {
		_, _ = client.Session().Destroy(session, consulWrite(ctx)) // it expires anyway
	}
	if nodes, _, _ := client.Catalog().Nodes(consulQuery(ctx)); len(nodes) == 0 || len(nodes) == 1 && nodes[0].Node == discovery.InstancesNode {
		t.lacks = append(t.lacks, "read on nodes")
	}
	for _, prefix := range d.config.Watches.AllowPrefixes {
		_, _, err := client.KV().Get(prefix+probeName, consulQuery(ctx))
		t.try(fmt.Sprintf("read on the keys %q", prefix), err)
	}
	return t.finding(ctx, whose)
}

// tryWrite changes nothing: Consul checks permissions first, and then the transaction's guard fails.
func (t *permissionCheck) tryWrite(ctx context.Context, client *consul.Client, permission string, op *consul.TxnOp) {
	guard := &consul.TxnOp{KV: &consul.KVTxnOp{Verb: consul.KVCheckIndex, Key: keyPrefix + probeName, Index: 1}}
	_, reply, _, err := client.Txn().Txn(consul.TxnOps{op, guard}, consulQuery(ctx))
	if err == nil && len(reply.Errors) > 0 && reply.Errors[0].OpIndex == 0 {
		err = errors.New(reply.Errors[0].What)
	}
	t.try(permission, err)
}
