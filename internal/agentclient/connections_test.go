package agentclient

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/internal/devcluster"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

func clientsOf(t *testing.T, nomadAddr, consulAddr string) (*nomad.Client, *consul.Client) {
	nomadClient, err := Nomad(Config{Address: nomadAddr})
	require.NoError(t, err)
	consulClient, err := Consul(Config{Address: consulAddr}, 100)
	require.NoError(t, err)
	return nomadClient, consulClient
}

func atOnce(n int, request func(i int) error) error {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error { return request(i) })
	}
	return group.Wait()
}

func TestBurstsStayWithinTheAgentsDefaultLimits(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	agents, err := devcluster.Start(ctx, devcluster.Config{DataDir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, agents.Stop()) }()
	nomadClient, consulClient := clientsOf(t, agents.NomadAddr, agents.ConsulAddr)

	t.Run("purges", func(t *testing.T) {
		require.NoError(t, atOnce(600, func(i int) error {
			return nomadjob.Client{Nomad: nomadClient}.Purge(ctx, nomadjob.Ref{Namespace: "default", ID: fmt.Sprint("job", i)})
		}))
	})
	t.Run("writes beside watches that restart", func(t *testing.T) {
		// watch returns once as many queries as are awaited have been sent.
		var watching sync.WaitGroup
		defer watching.Wait()
		watch := func(awaited int) (stop func()) {
			sent := make(chan struct{}, 1000)
			life, stop := context.WithCancel(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
				WroteRequest: func(httptrace.WroteRequestInfo) { sent <- struct{}{} },
			}))
			for range 100 {
				watching.Go(func() {
					_, _, _ = consulClient.KV().List("quiet/", (&consul.QueryOptions{WaitIndex: 1 << 40, WaitTime: time.Minute}).WithContext(life))
				})
			}
			for range awaited {
				select {
				case <-sent:
				case <-ctx.Done():
				}
			}
			return stop
		}
		watch(100)()
		watch(spareWatches)()
		defer watch(0)()
		options := new(consul.WriteOptions).WithContext(ctx)
		require.NoError(t, atOnce(600, func(i int) error {
			_, err := consulClient.KV().Put(&consul.KVPair{Key: fmt.Sprint("cursor/", i)}, options)
			return err
		}))
		_, _, err := consulClient.Session().CreateNoChecks(&consul.SessionEntry{}, options)
		require.NoError(t, err)
	})
}

func TestRequestsThatHangStarveNoOtherKind(t *testing.T) {
	base := &http.Transport{}
	for name, c := range map[string]struct {
		transport   http.RoundTripper
		hanging     []string
		connections int
		free        []string
	}{
		"nomad": {boundNomad(base),
			[]string{"GET /v1/allocations?index=1&", "GET /v1/event/stream?", "GET /v1/client/fs/logs/a?follow=true&", "GET /v1/client/fs/logs/a?", "DELETE /v1/job/a?"},
			ownWaits + logConnections + purgeConnections, []string{"PUT /v1/job/a/dispatch?"}},
		"consul": {boundConsul(base, 10),
			[]string{"GET /v1/kv/app/?index=1&wait=1ms&", "PUT /v1/txn?"},
			10 + spareWatches + requestConnections, []string{"PUT /v1/session/renew/a?", "PUT /v1/agent/check/update/a?", "PUT /v1/kv/bivy/locks/a?", "GET /v1/kv/bivy/locks/a?index=1"}},
	} {
		arrived := make(chan struct{}, 1000)
		agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("hang") {
				arrived <- struct{}{}
				<-r.Context().Done()
			}
		}))
		t.Cleanup(agent.Close)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		send := func(request string) error {
			var method, path string
			_, _ = fmt.Sscan(request, &method, &path)
			r, _ := http.NewRequestWithContext(ctx, method, agent.URL+path, nil)
			reply, err := c.transport.RoundTrip(r)
			if err != nil {
				return err
			}
			return reply.Body.Close()
		}
		var hanging sync.WaitGroup
		for i := range 50 * len(c.hanging) {
			hanging.Go(func() { _ = send(c.hanging[i%len(c.hanging)] + "hang") })
		}
		require.Eventually(t, func() bool { return len(arrived) >= c.connections }, time.Minute, time.Millisecond)
		for _, request := range c.free {
			require.NoError(t, send(request), "%s: %s", name, request)
		}
		require.Len(t, arrived, c.connections, name)
		cancel()
		hanging.Wait()
	}
}

func TestAgentsOnUnixSockets(t *testing.T) {
	// t.TempDir's long names would overrun the limit on a socket's path.
	dir, err := os.MkdirTemp("", "agent-")
	require.NoError(t, err)
	defer func() { require.NoError(t, os.RemoveAll(dir)) }()
	socket := filepath.Join(dir, "api.sock")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `"leader"`) }))
	}()
	nomadClient, consulClient := clientsOf(t, "unix://"+socket, "unix://"+socket)
	for _, ask := range []func() (string, error){nomadClient.Status().Leader, consulClient.Status().Leader} {
		leader, err := ask()
		require.NoError(t, err)
		require.Equal(t, "leader", leader)
	}
}
