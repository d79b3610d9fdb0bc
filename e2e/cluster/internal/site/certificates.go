//go:build cluster && linux

package site

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Certificate is a pair of PEM files, good for both servers and clients.
type Certificate struct {
	CertFile, KeyFile string

	pair tls.Certificate
}

// Issue makes a certificate from the site's CA for names, localhost, and every address of the site.
func (s *Site) Issue(t testing.TB, names ...string) Certificate {
	t.Helper()
	issued, err := s.issue(names...)
	require.NoError(t, err)
	return issued
}

// TLSConfig trusts the site's CA, and presents ClientCert when asked.
func (s *Site) TLSConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(s.authority.pair.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{s.ClientCert.pair}}
}

func (s *Site) makeCertificates() (err error) {
	s.authority, err = s.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: s.name + " CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return err
	}
	s.CAFile = s.authority.CertFile
	s.ClientCert, err = s.issue("cli.global.nomad")
	return err
}

func (s *Site) issue(names ...string) (Certificate, error) {
	names = append(names[:len(names):len(names)], "localhost")
	addresses := []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(s.IP)}
	for _, n := range s.Nodes {
		addresses = append(addresses, net.ParseIP(n.IP))
	}
	return s.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, DNSNames: names, IPAddresses: addresses,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

func (s *Site) sign(template *x509.Certificate) (Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Certificate{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, parentKey := s.authority.pair.Leaf, s.authority.pair.PrivateKey
	if template.IsCA {
		parent, parentKey = template, key
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	dir, dirErr := os.MkdirTemp(s.memory, "tls-")
	if err := errors.Join(certErr, keyErr, dirErr); err != nil {
		return Certificate{}, err
	}
	c := Certificate{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	if err := errors.Join(
		os.WriteFile(c.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o644),
		os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600),
	); err != nil {
		return Certificate{}, err
	}
	c.pair, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	return c, err
}
