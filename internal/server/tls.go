package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/bivyfn/bivy/internal/jsonhttp"
	"github.com/bivyfn/bivy/internal/signing"
)

// ServerTLSConfig is the top-level tls block. It encrypts the API and all traffic between Bivy's parts.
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

// encryptRPC needs the cluster's key, and no certificate from the operator.
func (s *server) encryptRPC() error {
	if s.config.TLS == nil {
		return nil
	}
	identity, err := signing.NewIdentity()
	if err != nil {
		return err
	}
	jsonhttp.TrustServers(s.verifier)
	s.rpc.Listener, s.rpc.secure = tls.NewListener(s.rpc.Listener, identity.ServerConfig()), true
	return identity.Present(s.signer.Endorse(signing.ServerName, identity.Fingerprint()))
}
