package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/bivyfn/bivy/internal/signing"
	"github.com/bivyfn/bivy/internal/stall"
)

const handshakeTimeout = 10 * time.Second

var (
	dialer = stall.Dialer(3*time.Second, 6*time.Second)
	// A process belongs to one cluster.
	serversTLS atomic.Pointer[tls.Config]
)

// Transport reaches other parts of Bivy; by https, only the servers that TrustServers allows.
var Transport = newTransport(serversTLS.Load)

// TrustServers lets Transport reach a cluster's servers by https.
func TrustServers(cluster *signing.Verifier) {
	serversTLS.Store(cluster.ClientConfig(signing.ServerName))
}

// NewTransport is for control requests. It offers HTTP/2, so that one open
// connection carries them all, and none waits for a handshake of its own.
func NewTransport(config *tls.Config) *http.Transport {
	config = config.Clone()
	config.NextProtos = []string{"h2", "http/1.1"}
	t := newTransport(func() *tls.Config { return config })
	t.ForceAttemptHTTP2 = true
	return t
}

// newTransport ignores proxy settings, which are meant for traffic that leaves the cluster.
func newTransport(config func() *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext: dialer.DialContext,
		DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return DialTLS(ctx, address, config())
		},
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
}

// DialTLS returns once the peer is verified.
func DialTLS(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return nil, errors.New("the cluster's key is not known")
	}
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn := tls.Client(socket, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
			err = errors.New("it does not speak TLS; it may run an older release of Bivy")
		}
		return nil, err
	}
	return conn, nil
}
