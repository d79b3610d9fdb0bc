//go:build go1.21

package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// describeCall makes r tell of the caller and the route, and not of the router's
// own connection. Only the router can set these headers.
func describeCall(r *http.Request) {
	if client, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ","); client != "" {
		r.RemoteAddr = net.JoinHostPort(strings.TrimSpace(client), "0")
	}
	if host := r.Header.Get("X-Forwarded-Host"); host != "" {
		r.Host = host
	}
	if r.Header.Get("X-Forwarded-Proto") == "https" {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true}
	}
	encoded := r.Header.Get("X-Fission-Route-Params")
	// Go 1.21 has no path values.
	if setter, ok := any(r).(interface{ SetPathValue(name, value string) }); ok && encoded != "" {
		params, _ := url.ParseQuery(encoded) // the router encoded them
		for name, values := range params {
			setter.SetPathValue(name, values[0])
		}
	}
}
