package install

import (
	"cmp"
	"context"
	"slices"
	"strings"

	consul "github.com/hashicorp/consul/api"
)

// trustConnectCA lets the servers verify agents that get their certificates by auto_encrypt or auto_config.
// Those are signed by the Connect CA, and not by the one that the operator has for Consul's servers.
func (c *Cluster) trustConnectCA(ctx context.Context, p *Plan) error {
	if own := p.config.Consul; own.CAFile != "" || strings.HasPrefix(cmp.Or(own.Address, p.env[consul.HTTPAddrEnvName]), "http://") {
		return nil
	}
	var self struct {
		DebugConfig struct {
			AutoEncryptAllowTLS, AutoEncryptTLS bool
			AutoConfig                          struct {
				Enabled    bool
				Authorizer struct{ Enabled bool }
			}
		}
	}
	_, err := c.consul.Raw().Query("/v1/agent/self", &self, consulQuery(ctx))
	if isForbidden(err) {
		c.say("Your Consul token cannot read the agent's settings. If the agents use auto_encrypt, put the Connect CA in consul.ca_file")
		return nil
	}
	if d := self.DebugConfig; err != nil || !d.AutoEncryptAllowTLS && !d.AutoEncryptTLS && !d.AutoConfig.Enabled && !d.AutoConfig.Authorizer.Enabled {
		return doing("asking Consul whether it uses auto_encrypt", err)
	}
	list, _, err := c.consul.Connect().CARoots(consulQuery(ctx))
	if err != nil {
		return doing("asking Consul for the Connect CA", err)
	}
	var roots []string
	for _, root := range list.Roots {
		roots = append(roots, root.RootCertPEM)
	}
	slices.Sort(roots)
	if i := slices.IndexFunc(p.files.all, func(f file) bool { return f.path == p.env[consul.HTTPCAFile] }); i >= 0 {
		roots = append(roots, p.files.all[i].content)
	}
	p.env[consul.HTTPCAFile] = p.files.add(".pem", strings.Join(roots, "\n"))
	return nil
}
