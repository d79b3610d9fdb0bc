package server

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/rpc"
	"github.com/bivyfn/bivy/internal/store"
)

// successorPatience is how long a server that has resigned leaves the lock to others.
const successorPatience = 3 * time.Second

// leader reaches whichever process leads a role: this one directly, or another by RPC.
type leader[Role any] struct {
	server *server
	role   string

	mu sync.Mutex
	// local is set while this process leads, until term ends.
	local *Role
	term  context.Context
	// address is the last that Consul named. It is kept while Consul is down.
	address string
	// tenure ends when the address changes, and with it the calls to the old one.
	tenure    context.Context
	endTenure context.CancelFunc
}

func followLeader[Role any](s *server, l *layer, role string) *leader[Role] {
	link := &leader[Role]{server: s, role: role}
	link.tenure, link.endTenure = context.WithCancel(l.ctx)
	l.run(func(ctx context.Context) error {
		return s.store.WatchLeader(ctx, role, s.log.Named(role), func(address string) {
			link.mu.Lock()
			defer link.mu.Unlock()
			if address != link.address {
				link.endTenure()
				link.address = address
				link.tenure, link.endTenure = context.WithCancel(ctx)
			}
		})
	})
	return link
}

// campaign stands for election. For each term won, start makes the role and the function that runs it.
//
// When duties stops, the role goes to another server. If none takes it, this
// one leads until l stops, since the calls that it is finishing may need it.
func (link *leader[Role]) campaign(l, duties *layer, start func(store.Term) (*Role, func(context.Context) error)) {
	s := link.server
	lead := func(ctx context.Context) error {
		return s.store.Lead(ctx, link.role, s.rpc.address, s.log.Named(link.role), func(ctx context.Context, term store.Term) error {
			role, run := start(term)
			link.setLocal(ctx, role)
			defer link.setLocal(ctx, nil)
			return run(ctx)
		})
	}
	standing, resign := context.WithCancel(l.ctx)
	l.run(func(ctx context.Context) error {
		defer resign()
		if err := lead(standing); err != nil || !blocking.Sleep(ctx, successorPatience) {
			return err
		}
		return lead(ctx)
	})
	l.run(func(ctx context.Context) error {
		<-duties.ctx.Done()
		if s.hasPeers(ctx) {
			resign()
		}
		return nil
	})
}

// hasPeers is false if Consul cannot tell, as no successor could be elected then.
func (s *server) hasPeers(ctx context.Context) bool {
	peers, _ := s.catalog.Peers(ctx, discovery.ServerService)
	return slices.ContainsFunc(peers, func(p discovery.Peer) bool { return p.ID != s.id })
}

func (link *leader[Role]) setLocal(term context.Context, role *Role) {
	link.mu.Lock()
	defer link.mu.Unlock()
	link.local, link.term = role, term
}

func (link *leader[Role]) absent() error {
	return api.Errorf(api.ErrorUnavailable, "no %s is leading; check that a server has that role and reaches Consul", link.role)
}

// method is something that a role's leader does for other processes.
type method[Role, In, Out any] struct {
	name string
	// patience is how long a caller outwaits a missing or changing leader.
	patience time.Duration
	do       func(role *Role, ctx context.Context, in In) (Out, error)
}

func (m method[Role, In, Out]) path(link *leader[Role]) string { return "/" + link.role + "/" + m.name }

func (m method[Role, In, Out]) handle(link *leader[Role], mux *http.ServeMux) {
	handleRPC(link.server, mux, m.path(link), func(ctx context.Context, in In) (outcome[Out], error) {
		out, err := m.attempt(ctx, link, in, false)
		if err == nil || isLeaderless(err) {
			return outcome[Out]{Value: out}, err
		}
		return outcome[Out]{Error: api.AsError(err)}, nil
	})
}

func (m method[Role, In, Out]) call(ctx context.Context, link *leader[Role], in In) (Out, error) {
	var giveUp time.Time
	for {
		began := time.Now()
		out, err := m.attempt(ctx, link, in, true)
		// A call that lasted had a leader, so the search for the next one starts afresh.
		if giveUp.IsZero() || time.Since(began) > m.patience {
			giveUp = time.Now().Add(m.patience)
		}
		if !isLeaderless(err) || !time.Now().Before(giveUp) || !blocking.Sleep(ctx, 100*time.Millisecond) {
			return out, err
		}
	}
}

// leaderless marks the failure to reach a leader, as opposed to a leader's own answer.
type leaderless struct{ error }

func (l leaderless) Unwrap() error { return l.error }

func isLeaderless(err error) bool {
	_, ok := err.(leaderless)
	return ok
}

// outcome keeps a leader's own error apart from the failure to reach it.
type outcome[Out any] struct {
	Value Out        `json:"value"`
	Error *api.Error `json:"error,omitempty"`
}

func (m method[Role, In, Out]) attempt(ctx context.Context, link *leader[Role], in In, forward bool) (out Out, err error) {
	link.mu.Lock()
	local, lasts, address := link.local, link.term, link.address
	if local == nil {
		lasts = link.tenure
	}
	link.mu.Unlock()
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lasts, cancel)()

	switch {
	case local != nil:
		out, err = m.do(local, bounded, in)
	case address == "" || !forward:
		return out, leaderless{link.absent()}
	default:
		var reply outcome[Out]
		if reply, err = (rpc.Method[In, outcome[Out]]{Verb: http.MethodPost, Path: m.path(link)}).Call(bounded, link.server.peer(address), in); api.HasCode(err, api.ErrorUnavailable) {
			return out, leaderless{err}
		}
		if out = reply.Value; reply.Error != nil {
			err = reply.Error
		}
	}
	if err != nil && lasts.Err() != nil {
		err = leaderless{link.absent()}
	}
	return out, err
}
