package api

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"
)

// transportTrusting accepts only certificates from the authorities in a PEM file.
func transportTrusting(file string) (http.RoundTripper, error) {
	authorities, err := os.ReadFile(file)
	if err != nil {
		return nil, Errorf(ErrorInvalidArgument, "reading the CA certificate: %v", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorities) {
		return nil, Errorf(ErrorInvalidArgument, "the CA file %s holds no PEM certificate", file)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		transport = standard.Clone()
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return transport, nil
}

// tlsMistake explains an error that trying again will not mend, and is nil for any other.
func (c *Client) tlsMistake(err error) error {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return Errorf(ErrorInvalidArgument, "the certificate of %s is from an unknown authority; name its CA's file with -ca-cert or BIVY_CACERT", c.address)
	}
	if refusal, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Errorf(ErrorInvalidArgument, "the certificate of %s is not valid: %v", c.address, refusal.Err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return Errorf(ErrorInvalidArgument, "%s does not speak TLS; use %s", c.address, strings.Replace(c.address, "https:", "http:", 1))
	}
	return nil
}

// wantsTLS knows net/http's answer to a plain request on a TLS port, which differs from other 400s only in its text.
func wantsTLS(status int, body []byte) bool {
	return status == http.StatusBadRequest && bytes.Contains(body, []byte("HTTP request to an HTTPS server"))
}
