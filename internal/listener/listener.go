// Package listener holds the ports on which Bivy answers: their addresses, certificates and health probes.
package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/internal/stall"
)

// shutdownGrace is how long requests get to finish once Serve's context has ended.
const shutdownGrace = 5 * time.Second

// Port is a bound listener, on which no write blocks for ever.
type Port struct {
	net.Listener
	// Address is the host and port by which others reach it.
	Address string
	// Secure is set if it takes only TLS.
	Secure bool
}

// Bind takes the host to advertise if address is that of every interface. Errors name the purpose.
func Bind(purpose, address, advertise string) (*Port, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s needs another address: %w", purpose, err)
	}
	bound, _ := l.Addr().(*net.TCPAddr)
	host := bound.IP.String()
	if bound.IP.IsUnspecified() {
		if host = advertise; host == "" {
			_ = l.Close()
			return nil, fmt.Errorf("%s listens on every interface, so rpc.advertise must say how others reach this server", purpose)
		}
	}
	return &Port{Listener: stall.Listener(l), Address: net.JoinHostPort(host, strconv.Itoa(bound.Port))}, nil
}

// RequireTLS makes the port take only TLS.
func (p *Port) RequireTLS(config *tls.Config) {
	p.Listener, p.Secure = tls.NewListener(p.Listener, config), true
}

// UseCertificate is RequireTLS with a certificate that follows its files.
func (p *Port) UseCertificate(files CertificateFiles, log hclog.Logger) error {
	cert, err := loadCertificate(files, log)
	if err == nil {
		p.RequireTLS(cert.serverConfig())
	}
	return err
}

// URL is empty for a nil Port.
func (p *Port) URL() string {
	if p == nil {
		return ""
	}
	return URL(p.Address, p.Secure)
}

// URL returns the URL of a host and port.
func URL(address string, secure bool) string {
	if secure {
		return "https://" + address
	}
	return "http://" + address
}

// Serve answers until ctx ends, and closes the port.
func (p *Port) Serve(ctx context.Context, handler http.Handler, log hclog.Logger) error {
	srv := &http.Server{
		Handler:           stall.Streams(handler),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(p) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, done := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer done()
	if srv.Shutdown(grace) != nil {
		return srv.Close()
	}
	return nil
}
