package agentclient

import (
	"net/http"
	"strings"
	"time"
)

// By default a Nomad agent takes 100 connections from one address, and a Consul agent 200. These limits
// leave room for the node's other programs. Each kind of request has its own, so that none waits for another.
const (
	requestConnections = 16
	// purgeConnections keeps a mass of stops from delaying a cold start.
	purgeConnections = 8
	// logConnections go on to a node, which may be dead.
	logConnections = 8
	// leaseConnections keep locks and health checks alive.
	leaseConnections = 4
	// ownWaits is more than the dozen blocking queries and streams that a server holds, whatever it runs.
	ownWaits = 24
	// spareWatches lets some watches restart while Consul still counts their last queries.
	spareWatches = 20
)

// transportFunc picks the connections for a request.
type transportFunc func(*http.Request) http.RoundTripper

func (pick transportFunc) RoundTrip(r *http.Request) (*http.Response, error) {
	return pick(r).RoundTrip(r)
}

// bounded makes further requests wait for a connection.
func bounded(base *http.Transport, connections int) *http.Transport {
	t := base.Clone()
	t.MaxConnsPerHost, t.MaxIdleConnsPerHost, t.MaxIdleConns = connections, connections, connections
	return t
}

func boundNomad(base *http.Transport) http.RoundTripper {
	requests, purges, logs, waits := bounded(base, requestConnections), bounded(base, purgeConnections), bounded(base, logConnections), bounded(base, ownWaits)
	return transportFunc(func(r *http.Request) http.RoundTripper {
		switch query := r.URL.Query(); {
		case query.Has("index"), query.Get("follow") == "true", r.URL.Path == "/v1/event/stream":
			return waits
		case strings.HasPrefix(r.URL.Path, "/v1/client/"):
			return logs
		case r.Method == http.MethodDelete:
			return purges
		}
		return requests
	})
}

func boundConsul(base *http.Transport, maxWatches int) http.RoundTripper {
	requests, leases, waits := bounded(base, requestConnections), bounded(base, leaseConnections), bounded(base, ownWaits)
	watches := &watchTransport{bounded(base, maxWatches+spareWatches), make(chan struct{}, maxWatches+spareWatches)}
	return transportFunc(func(r *http.Request) http.RoundTripper {
		// An address may have a path in front.
		_, path, _ := strings.Cut(r.URL.Path, "/v1/")
		switch query := r.URL.Query(); {
		case query.Has("index") && query.Has("wait"): // Bivy's own queries leave the time to Consul
			return watches
		case query.Has("index"):
			return waits
		case strings.HasPrefix(path, "session/"), strings.HasPrefix(path, "agent/"), strings.HasPrefix(path, "kv/bivy/locks/"):
			return leases
		}
		return requests
	})
}

// watchTransport carries the blocking queries of users' watches. Consul counts a connection
// until its query is over, even if the caller has hung up, so such a query keeps its place.
type watchTransport struct {
	http.RoundTripper
	places chan struct{}
}

func (t *watchTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case t.places <- struct{}{}:
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	wait, _ := time.ParseDuration(r.URL.Query().Get("wait")) // the client wrote it
	// Consul adds up to a sixteenth.
	over := time.Now().Add(wait + wait/16)
	reply, err := t.RoundTripper.RoundTrip(r)
	if err != nil && r.Context().Err() != nil {
		time.AfterFunc(time.Until(over), func() { <-t.places })
	} else {
		<-t.places
	}
	return reply, err
}
