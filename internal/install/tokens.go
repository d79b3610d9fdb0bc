package install

import (
	"context"
	"errors"
	"slices"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/nomadjob"
)

// tokens are the secrets that Install made for the servers. One is empty if ACLs are off, or the configuration has it.
type tokens struct{ nomad, consul string }

func (c *Cluster) ensureNomadToken(ctx context.Context) (string, error) {
	rules := NomadPolicy()
	current, _, err := c.nomad.ACLPolicies().Info(JobID, query(ctx))
	if nomadjob.NotFound(err) || err == nil && current.Rules != rules {
		if _, err = c.nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: JobID, Description: mark, Rules: rules}, write(ctx)); err == nil {
			c.say("Wrote the Nomad policy %s", JobID)
		}
	}
	if err != nil {
		return "", err
	}
	made, err := c.nomadTokens(ctx)
	if err != nil {
		return "", err
	}
	var token *nomad.ACLToken
	if len(made) > 0 {
		token, _, err = c.nomad.ACLTokens().Info(made[0].AccessorID, query(ctx))
	} else {
		token, _, err = c.nomad.ACLTokens().Create(&nomad.ACLToken{Name: mark, Type: "client", Policies: []string{JobID}}, write(ctx))
	}
	if err != nil {
		return "", err
	}
	return token.SecretID, nil
}

func (c *Cluster) nomadTokens(ctx context.Context) ([]*nomad.ACLTokenListStub, error) {
	all, _, err := c.nomad.ACLTokens().List(query(ctx))
	return slices.DeleteFunc(all, func(t *nomad.ACLTokenListStub) bool {
		return t.Name != mark || !slices.Equal(t.Policies, []string{JobID})
	}), err
}

func (c *Cluster) removeNomadToken(ctx context.Context) error {
	made, err := c.nomadTokens(ctx)
	for _, token := range made {
		_, failure := c.nomad.ACLTokens().Delete(token.AccessorID, write(ctx))
		err = errors.Join(err, failure)
	}
	if err != nil {
		return err
	}
	policy, _, err := c.nomad.ACLPolicies().Info(JobID, query(ctx))
	if err == nil && policy.Description == mark {
		_, err = c.nomad.ACLPolicies().Delete(JobID, write(ctx))
	}
	if nomadjob.NotFound(err) {
		return nil
	}
	return err
}

func (c *Cluster) ensureConsulToken(ctx context.Context, rules string) (string, error) {
	acl := c.consul.ACL()
	policy, err := c.consulPolicy(ctx)
	if err == nil && (policy == nil || policy.Rules != rules) {
		save, wanted := acl.PolicyCreate, &consul.ACLPolicy{Name: JobID, Description: mark, Rules: rules}
		if policy != nil {
			save, wanted.ID = acl.PolicyUpdate, policy.ID
		}
		if policy, _, err = save(wanted, consulWrite(ctx)); err == nil {
			c.say("Wrote the Consul policy %s", JobID)
		}
	}
	if err != nil {
		return "", err
	}
	made, err := c.consulTokens(ctx)
	if err != nil {
		return "", err
	}
	var token *consul.ACLToken
	if len(made) > 0 {
		token, _, err = acl.TokenRead(made[0].AccessorID, consulQuery(ctx))
	} else {
		token, _, err = acl.TokenCreate(&consul.ACLToken{Description: mark, Policies: []*consul.ACLLink{{ID: policy.ID}}}, consulWrite(ctx))
	}
	if err != nil {
		return "", err
	}
	return token.SecretID, nil
}

// consulPolicy returns nil if there is none.
func (c *Cluster) consulPolicy(ctx context.Context) (*consul.ACLPolicy, error) {
	all, _, err := c.consul.ACL().PolicyList(consulQuery(ctx))
	i := slices.IndexFunc(all, func(p *consul.ACLPolicyListEntry) bool { return p.Name == JobID })
	if i < 0 {
		return nil, err
	}
	policy, _, err := c.consul.ACL().PolicyRead(all[i].ID, consulQuery(ctx))
	return policy, err
}

func (c *Cluster) consulTokens(ctx context.Context) ([]*consul.ACLTokenListEntry, error) {
	all, _, err := c.consul.ACL().TokenList(consulQuery(ctx))
	return slices.DeleteFunc(all, func(t *consul.ACLTokenListEntry) bool {
		return t.Description != mark || len(t.Policies) != 1 || t.Policies[0].Name != JobID
	}), err
}

func (c *Cluster) removeConsulToken(ctx context.Context) error {
	made, err := c.consulTokens(ctx)
	for _, token := range made {
		_, failure := c.consul.ACL().TokenDelete(token.AccessorID, consulWrite(ctx))
		err = errors.Join(err, failure)
	}
	if err != nil {
		return err
	}
	policy, err := c.consulPolicy(ctx)
	if policy != nil && policy.Description == mark {
		_, err = c.consul.ACL().PolicyDelete(policy.ID, consulWrite(ctx))
	}
	return err
}
