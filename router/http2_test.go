package router

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestQueuedUploadsDoNotStallTheirHTTP2Connection(t *testing.T) {
	const queued, size = maxStreams - 10, 2 * streamWindow
	r := newTestRouter(t, func(s *api.FunctionSpec) { s.Scaling.Concurrency = 1 })
	entered := make(chan struct{}, queued+1)
	r.list(newWorker(t, "a", 1, 1, func(w http.ResponseWriter, req *http.Request) {
		entered <- struct{}{}
		n, _ := io.Copy(io.Discard, req.Body)
		_, _ = fmt.Fprint(w, n)
	}))

	issuer := httptest.NewUnstartedServer(nil) // for its certificate, and a client that trusts it
	issuer.EnableHTTP2 = true
	issuer.StartTLS()
	defer issuer.Close()
	l := tls.NewListener(listen(t), issuer.TLS)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- r.serve(ctx, l) }()
	r.client = issuer.Client()
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, <-done)
	})
	post := func(body io.Reader) <-chan result {
		req := r.request(http.MethodPost, "/f/1", body)
		req.URL.Scheme, req.URL.Host = "https", l.Addr().String()
		return r.start(req)
	}

	held, feed := io.Pipe()
	defer func() { _ = feed.Close() }()
	results := []<-chan result{post(held)}
	<-entered
	for range queued {
		results = append(results, post(bytes.NewReader(make([]byte, size))))
	}
	r.awaitQueued(queued)
	_, err := feed.Write(make([]byte, size))
	require.NoError(t, err)
	require.NoError(t, feed.Close())
	for _, pending := range results {
		got := <-pending
		require.NoError(t, got.err)
		require.Equal(t, strconv.Itoa(size), got.body)
	}
}
