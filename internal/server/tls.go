package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	sorting "github.com/bivyfn/bivy/internal/listener"
	"github.com/bivyfn/bivy/internal/rpc"
	"github.com/bivyfn/bivy/internal/signing"
)

// ServerTLSConfig is the top-level tls block. It encrypts the API, and calls on their way to workers.
type ServerTLSConfig struct {
	// CertFile and KeyFile are the API's, in PEM. A server without the api role needs neither.
	CertFile string `hcl:"cert_file,optional"`
	KeyFile  string `hcl:"key_file,optional"`
	// CAFile is the authority that signed CertFile, for those who call the API from this configuration.
	CAFile string `hcl:"ca_file,optional"`
}

// encryptAPI needs no agent, so that a bad file is reported at once.
func (s *server) encryptAPI() error {
	c := s.config.TLS
	if c == nil || s.api == nil {
		return nil
	}
	if c.CertFile == "" || c.KeyFile == "" {
		return errors.New("tls: the api role needs cert_file and key_file")
	}
	if c.CAFile != "" {
		authority, err := os.ReadFile(c.CAFile)
		if err != nil {
			return fmt.Errorf("tls.ca_file: %w", err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(authority) {
			return fmt.Errorf("tls.ca_file: %s holds no PEM certificate", c.CAFile)
		}
	}
	if err := s.api.useTLS(&TLSConfig{CertFile: c.CertFile, KeyFile: c.KeyFile}, s.log); err != nil {
		return fmt.Errorf("tls: %w", err)
	}
	return nil
}

// encryptRPC does not wait for the cluster's key, so that health checks are answered while Consul is down.
func (s *server) encryptRPC() (err error) {
	if s.identity, err = signing.NewIdentity(); err != nil {
		return err
	}
	if s.rpc.secure = s.config.TLS != nil; s.rpc.secure {
		s.rpc.Listener = tls.NewListener(s.rpc.Listener, s.identity.ServerConfig())
	} else {
		// Health checks and scrapes come by plain HTTP.
		s.rpc.Listener = sorting.OptionalTLS(s.rpc.Listener, s.identity.ServerConfig(), s.log)
	}
	return nil
}

// endorseRPC lets this server and the rest of the cluster trust one another.
func (s *server) endorseRPC() error {
	rpc.TrustServers(s.verifier)
	s.peers.transport = rpc.NewTransport(s.verifier.ClientConfig(signing.ServerName))
	return s.identity.Present(s.signer.Endorse(signing.ServerName, s.identity.Fingerprint()))
}
