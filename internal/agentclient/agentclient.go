// Package agentclient makes the clients of Nomad and Consul. They stay within the agents' default limits on connections.
package agentclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-cleanhttp"
	nomad "github.com/hashicorp/nomad/api"
)

// Config is the nomad or the consul block. It overrides the agent's standard variables.
type Config struct {
	Address    string `hcl:"address,optional"`
	Token      string `hcl:"token,optional"`
	CAFile     string `hcl:"ca_file,optional"`
	CertFile   string `hcl:"cert_file,optional"`
	KeyFile    string `hcl:"key_file,optional"`
	ServerName string `hcl:"tls_server_name,optional"`
}

// Nomad does not contact the agent. It sets up TLS and Unix sockets, which the library does only for an HTTP client of its own.
func Nomad(block Config) (*nomad.Client, error) {
	c := block.forNomad()
	base := cleanhttp.DefaultPooledTransport()
	base.TLSClientConfig, base.ForceAttemptHTTP2 = &tls.Config{MinVersion: tls.VersionTLS12}, false
	if socket, ok := strings.CutPrefix(c.Address, "unix://"); ok {
		base.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
	}
	c.HttpClient = &http.Client{Transport: base}
	if err := nomad.ConfigureTLS(c.HttpClient, c.TLSConfig); err != nil {
		return nil, fmt.Errorf("nomad: %w", err)
	}
	c.HttpClient.Transport = boundNomad(base)
	client, err := nomad.NewClient(c)
	if err != nil {
		return nil, fmt.Errorf("nomad: %w", err)
	}
	return client, nil
}

// Consul does not contact the agent. The client has room for the blocking queries of maxWatches watch triggers.
func Consul(block Config, maxWatches int) (*consul.Client, error) {
	c := block.forConsul()
	client, err := consul.NewClient(c)
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	// NewClient has put its own HTTP client in the configuration.
	c.HttpClient.Transport = boundConsul(c.HttpClient.Transport.(*http.Transport), maxWatches)
	return client, nil
}

// ForgetVariables removes NOMAD_* and CONSUL_* from the process's environment, as Consul's client reads it whatever its configuration says.
func ForgetVariables() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "CONSUL_") {
			_ = os.Unsetenv(name) // fails only for a malformed name
		}
	}
}

func (a Config) forNomad() *nomad.Config {
	c := nomad.DefaultConfig()
	// In an allocation, NOMAD_NAMESPACE is the server's own, which is none of its business.
	c.Namespace = ""
	c.Address, c.SecretID = cmp.Or(a.Address, c.Address), cmp.Or(a.Token, c.SecretID)
	t := c.TLSConfig
	t.CACert, t.TLSServerName = cmp.Or(a.CAFile, t.CACert), cmp.Or(a.ServerName, t.TLSServerName)
	t.ClientCert, t.ClientKey = cmp.Or(a.CertFile, t.ClientCert), cmp.Or(a.KeyFile, t.ClientKey)
	return c
}

func (a Config) forConsul() *consul.Config {
	c := consul.DefaultConfig()
	c.Address, c.Token = cmp.Or(a.Address, c.Address), cmp.Or(a.Token, c.Token)
	t := &c.TLSConfig
	t.CAFile, t.Address = cmp.Or(a.CAFile, t.CAFile), cmp.Or(a.ServerName, t.Address)
	t.CertFile, t.KeyFile = cmp.Or(a.CertFile, t.CertFile), cmp.Or(a.KeyFile, t.KeyFile)
	return c
}
