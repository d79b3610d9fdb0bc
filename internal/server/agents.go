package server

import (
	"cmp"
	"fmt"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// AgentConfig is the nomad or the consul block. It overrides the agent's standard variables.
type AgentConfig struct {
	Address    string `hcl:"address,optional"`
	Token      string `hcl:"token,optional"`
	CAFile     string `hcl:"ca_file,optional"`
	CertFile   string `hcl:"cert_file,optional"`
	KeyFile    string `hcl:"key_file,optional"`
	ServerName string `hcl:"tls_server_name,optional"`
}

// AgentClients contacts neither agent.
func (c *Config) AgentClients() (*nomad.Client, *consul.Client, error) {
	nomadClient, err := nomad.NewClient(c.Nomad.forNomad())
	if err != nil {
		return nil, nil, fmt.Errorf("nomad: %w", err)
	}
	consulClient, err := consul.NewClient(c.Consul.forConsul())
	if err != nil {
		return nil, nil, fmt.Errorf("consul: %w", err)
	}
	return nomadClient, consulClient, nil
}

func (a *AgentConfig) forNomad() *nomad.Config {
	c := nomad.DefaultConfig()
	// In an allocation, NOMAD_NAMESPACE is the server's own, which is none of its business.
	c.Namespace = ""
	c.Address, c.SecretID = cmp.Or(a.Address, c.Address), cmp.Or(a.Token, c.SecretID)
	t := c.TLSConfig
	t.CACert, t.TLSServerName = cmp.Or(a.CAFile, t.CACert), cmp.Or(a.ServerName, t.TLSServerName)
	t.ClientCert, t.ClientKey = cmp.Or(a.CertFile, t.ClientCert), cmp.Or(a.KeyFile, t.ClientKey)
	return c
}

func (a *AgentConfig) forConsul() *consul.Config {
	c := consul.DefaultConfig()
	c.Address, c.Token = cmp.Or(a.Address, c.Address), cmp.Or(a.Token, c.Token)
	t := &c.TLSConfig
	t.CAFile, t.Address = cmp.Or(a.CAFile, t.CAFile), cmp.Or(a.ServerName, t.Address)
	t.CertFile, t.KeyFile = cmp.Or(a.CertFile, t.CertFile), cmp.Or(a.KeyFile, t.KeyFile)
	c.Transport.MaxIdleConnsPerHost = 32
	return c
}
