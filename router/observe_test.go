package router

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/observe/traffic"
)

func finishedWarmCall() *call {
	return &call{router: newRouter(Config{}, nil), meter: new(traffic.Meter), status: http.StatusOK}
}

func TestObservingAWarmCallAllocatesNothing(t *testing.T) {
	c := finishedWarmCall()
	require.Zero(t, testing.AllocsPerRun(10_000, func() { c.observe(time.Millisecond) }))
}

func BenchmarkObserve(b *testing.B) {
	c := finishedWarmCall()
	b.ReportAllocs()
	for b.Loop() {
		c.observe(300 * time.Microsecond)
	}
}
