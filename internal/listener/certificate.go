package listener

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// certificateCheck is the least time between two readings of a certificate's files.
const certificateCheck = time.Second

// CertificateFiles is a listener's tls block. Both files are PEM.
type CertificateFiles struct {
	CertFile string `hcl:"cert_file"`
	KeyFile  string `hcl:"key_file"`
}

// certificate follows its files. It reads them as handshakes come, which needs no
// goroutine, and sees swapped links and network folders that a file watch would miss.
type certificate struct {
	files   CertificateFiles
	log     hclog.Logger
	current atomic.Pointer[tls.Certificate]

	mu              sync.Mutex
	checkedAt       time.Time
	certPEM, keyPEM []byte
	warning         string // the last one logged
}

func loadCertificate(files CertificateFiles, log hclog.Logger) (*certificate, error) {
	c := &certificate{files: files, log: log}
	_, err := c.load()
	return c, err
}

// serverConfig offers HTTP/2 and HTTP/1.1.
func (c *certificate) serverConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.at(time.Now()), nil },
	}
}

// at keeps the last good pair while the files are missing, half written or do not match.
func (c *certificate) at(now time.Time) *tls.Certificate {
	// One handshake waits for the disk, and the others go on.
	if c.mu.TryLock() {
		defer c.mu.Unlock()
		if now.Sub(c.checkedAt) >= certificateCheck {
			c.checkedAt = now
			c.refresh()
		}
	}
	return c.current.Load()
}

func (c *certificate) refresh() {
	changed, err := c.load()
	if changed {
		c.log.Info("loaded a new TLS certificate", "cert_file", c.files.CertFile)
	}
	if err == nil {
		c.warning = ""
	} else if err.Error() != c.warning {
		c.warning = err.Error()
		c.log.Warn("keeping the old TLS certificate", "error", err)
	}
}

func (c *certificate) load() (changed bool, err error) {
	certPEM, certErr := os.ReadFile(c.files.CertFile)
	keyPEM, keyErr := os.ReadFile(c.files.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return false, err
	}
	if c.current.Load() != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return false, nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, fmt.Errorf("cert_file %s and key_file %s: %w", c.files.CertFile, c.files.KeyFile, err)
	}
	c.certPEM, c.keyPEM = certPEM, keyPEM
	c.current.Store(&pair)
	return true, nil
}

// CheckAuthority fails unless a file holds a PEM certificate.
func CheckAuthority(path string) error {
	authority, err := os.ReadFile(path)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(authority) {
		return fmt.Errorf("%s holds no PEM certificate", path)
	}
	return err
}
