//go:build cluster && linux

package site

import (
	"net/http"
	"testing"

	"github.com/google/uuid"
	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

func nomadURL(ip string) string  { return "https://" + ip + ":4646" }
func consulURL(ip string) string { return "https://" + ip + ":8501" }

// Env returns the NOMAD_* and CONSUL_* entries that reach the servers. A token may be empty.
func (s *Site) Env(nomadToken, consulToken string) []string {
	return s.env(s.IP, nomadToken, consulToken)
}

// Env is Site.Env for a program on the node, which uses the node's own agents.
func (n *Node) Env(nomadToken, consulToken string) []string {
	return n.site.env(n.IP, nomadToken, consulToken)
}

func (s *Site) env(ip, nomadToken, consulToken string) []string {
	env := []string{
		"NOMAD_ADDR=" + nomadURL(ip), "NOMAD_CACERT=" + s.CAFile, "NOMAD_TOKEN=" + nomadToken,
		"CONSUL_HTTP_ADDR=" + consulURL(ip), "CONSUL_CACERT=" + s.CAFile, "CONSUL_HTTP_TOKEN=" + consulToken,
	}
	if c := s.ClientCert; s.options.MutualTLS {
		env = append(env, "NOMAD_CLIENT_CERT="+c.CertFile, "NOMAD_CLIENT_KEY="+c.KeyFile, "CONSUL_CLIENT_CERT="+c.CertFile, "CONSUL_CLIENT_KEY="+c.KeyFile)
	}
	return env
}

// NomadAs returns a client of the Nomad server that presents token, which may be empty.
func (s *Site) NomadAs(t testing.TB, token string) *nomad.Client {
	t.Helper()
	client, err := s.nomadClient(s.NomadAddr, token)
	require.NoError(t, err)
	return client
}

// ConsulAs returns a client of the Consul server that presents token, which may be empty.
func (s *Site) ConsulAs(t testing.TB, token string) *consul.Client {
	t.Helper()
	client, err := s.consulClient(s.ConsulAddr, token)
	require.NoError(t, err)
	return client
}

func (s *Site) nomadClient(address, token string) (*nomad.Client, error) {
	return nomad.NewClient(&nomad.Config{
		Address: address, SecretID: token, HttpClient: s.separateHTTP(),
		// For logs and files, the library makes a client of the allocation's node from these.
		TLSConfig: &nomad.TLSConfig{CACert: s.CAFile, ClientCert: s.ClientCert.CertFile, ClientKey: s.ClientCert.KeyFile},
	})
}

func (s *Site) consulClient(address, token string) (*consul.Client, error) {
	return consul.NewClient(&consul.Config{Address: address, Token: token, HttpClient: s.separateHTTP()})
}

// separateHTTP is for libraries, which may change the client that they are given.
func (s *Site) separateHTTP() *http.Client {
	return &http.Client{Timeout: s.HTTP.Timeout, Transport: &http.Transport{TLSClientConfig: s.TLSConfig(), DisableKeepAlives: true}}
}

// CreateNamespace makes a Nomad namespace.
func (s *Site) CreateNamespace(t testing.TB, name string) {
	t.Helper()
	_, err := s.Nomad.Namespaces().Register(&nomad.Namespace{Name: name}, nil)
	require.NoError(t, err)
}

// NewNomadToken makes a policy of rules, and returns the secret of a token that has only that policy.
func (s *Site) NewNomadToken(t testing.TB, rules string) string {
	t.Helper()
	name := uuid.NewString()
	_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil)
	require.NoError(t, err)
	token, _, err := s.Nomad.ACLTokens().Create(&nomad.ACLToken{Name: name, Type: "client", Policies: []string{name}}, nil)
	require.NoError(t, err)
	return token.SecretID
}

// NewConsulToken makes a policy of rules, and returns the secret of a token that has only that policy.
func (s *Site) NewConsulToken(t testing.TB, rules string) string {
	t.Helper()
	secret := uuid.NewString()
	require.NoError(t, s.createConsulToken(secret, rules))
	return secret
}

func (s *Site) createConsulToken(secret, rules string) error {
	policy, _, err := s.Consul.ACL().PolicyCreate(&consul.ACLPolicy{Name: uuid.NewString(), Rules: rules}, nil)
	if err != nil {
		return err
	}
	_, _, err = s.Consul.ACL().TokenCreate(&consul.ACLToken{SecretID: secret, Policies: []*consul.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	return err
}
