package store

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// renewalCounter passes requests on to Consul.
type renewalCounter struct{ atomic.Int32 }

func (c *renewalCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasPrefix(r.URL.Path, "/v1/session/renew/") && r.Context().Err() == nil {
		c.Add(1)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func TestALeaderThatIsStoppedKeepsItsLockWhileItFinishes(t *testing.T) {
	var renewals renewalCounter
	counted, err := consul.NewClient(&consul.Config{Address: consulAddr, HttpClient: &http.Client{Transport: &renewals}})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, New(counted).Lead(ctx, "finishing", "a", hclog.NewNullLogger(), func(context.Context, Term) error {
		stop()
		before := renewals.Load()
		assert.Eventually(t, func() bool { return renewals.Load() > before }, waitLimit, 10*time.Millisecond)
		return nil
	}))
}
