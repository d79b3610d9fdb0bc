package router

import (
	"net/http"
	"strings"

	"github.com/hashicorp/go-hclog"
)

const (
	maxStreams   = 100
	streamWindow = 128 << 10
)

// http2Config gives a connection room for all its streams' windows. With less,
// the unread bodies of queued calls would stall the upload of the call that they wait for.
func http2Config() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams:          maxStreams,
		MaxReceiveBufferPerStream:     streamWindow,
		MaxReceiveBufferPerConnection: maxStreams * streamWindow,
	}
}

// serverLog takes net/http's complaints. It lowers those that any caller or TCP health check can cause.
type serverLog struct{ log hclog.Logger }

func (l serverLog) Write(p []byte) (int, error) {
	level, line := hclog.Warn, strings.TrimSpace(string(p))
	if strings.HasPrefix(line, "http: TLS handshake error") || strings.HasPrefix(line, "http2: ") && !strings.HasPrefix(line, "http2: panic") {
		level = hclog.Debug
	}
	l.log.Log(level, line)
	return len(p), nil
}
