package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/discovery"
)

// SystemNamespace is the installed servers' own, since whoever may submit a job beside theirs can read their tokens.
const SystemNamespace = "bivy-system"

const (
	syncPath    = "/sync"
	syncAttempt = 3 * time.Second
	// namespaceTrust is how long a namespace that Nomad had is taken to be there.
	namespaceTrust = time.Minute
)

// cluster answers the API's questions about other servers and Nomad.
type cluster struct {
	*server
	namespaces *lru.Cache[string, time.Time]
}

func newCluster(s *server) cluster {
	namespaces, _ := lru.New[string, time.Time](1024) // fails only for a size below 1
	return cluster{s, namespaces}
}

func (c cluster) Sync(ctx context.Context, revision uint64) error {
	peers, err := c.catalog.Peers(ctx, discovery.ServerService)
	if err != nil {
		return api.Errorf(api.ErrorUnavailable, "listing the servers: %v", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.mirror.WaitFor(ctx, revision) })
	for _, peer := range peers {
		if peer.ID != c.id {
			group.Go(func() error { return c.syncPeer(ctx, peer, revision) })
		}
	}
	return group.Wait()
}

// syncPeer waits for a server to see a revision, or to turn out dead.
func (c cluster) syncPeer(ctx context.Context, peer discovery.Peer, revision uint64) error {
	for giveUp := time.Now().Add(failoverPatience); ; {
		attempt, done := context.WithTimeout(ctx, syncAttempt)
		_, err := syncMethod.Call(attempt, c.peer(peer.Address), revision)
		done()
		if err == nil || c.isGone(ctx, peer) {
			return nil
		}
		if time.Now().After(giveUp) || !blocking.Sleep(ctx, 200*time.Millisecond) {
			return api.Errorf(api.ErrorUnavailable, "the change is stored, but the server at %s has not confirmed it: %v", peer.Address, err)
		}
	}
}

func (c cluster) isGone(ctx context.Context, peer discovery.Peer) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", peer.Address)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		return true
	}
	peers, err := c.catalog.Peers(ctx, discovery.ServerService)
	return err == nil && !slices.Contains(peers, peer)
}

func (c cluster) Routers(ctx context.Context) ([]string, error) {
	peers, err := c.catalog.Peers(ctx, discovery.RouterService)
	urls := make([]string, len(peers))
	for i, peer := range peers {
		urls[i] = baseURL(peer.Address, peer.TLS)
	}
	return urls, err
}

func (c cluster) CheckNamespace(ctx context.Context, namespace string) error {
	if namespace == SystemNamespace {
		return api.Errorf(api.ErrorInvalidArgument, "the namespace %q is for Bivy's servers, and nothing else can run there", namespace)
	}
	if seen, ok := c.namespaces.Get(namespace); namespace == api.DefaultNamespace || ok && time.Since(seen) < namespaceTrust {
		return nil
	}
	_, _, err := c.nomad.Namespaces().Info(namespace, (&nomad.QueryOptions{}).WithContext(ctx))
	if reply, ok := errors.AsType[nomad.UnexpectedResponseError](err); ok && reply.StatusCode() == http.StatusNotFound {
		return api.Errorf(api.ErrorNotFound, "Nomad has no namespace %q; make it with `nomad namespace apply %s`", namespace, namespace)
	}
	if err != nil {
		return api.Errorf(api.ErrorUnavailable, "asking Nomad about the namespace %q: %v", namespace, err)
	}
	c.namespaces.Add(namespace, time.Now())
	return nil
}
