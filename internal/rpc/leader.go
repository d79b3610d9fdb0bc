package rpc

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

// leaderPoll is the wait between tries at a leader that is missing.
var leaderPoll = blocking.Backoff{First: 100 * time.Millisecond, Max: 100 * time.Millisecond}

// Leader reaches whichever process leads a role: this one directly, or another by RPC.
type Leader[Role any] struct {
	name string
	dial func(address string) Client

	mu sync.Mutex
	// local is set while this process leads, until term ends.
	local *Role
	term  context.Context
	// address is the last that Consul named. It is kept while Consul is down.
	address string
	// current ends when the address changes, and with it the calls to the old one.
	current  context.Context
	endCalls context.CancelFunc
}

// NewLeader takes the role's name, which starts the paths of its methods.
func NewLeader[Role any](name string, dial func(address string) Client) *Leader[Role] {
	l := &Leader[Role]{name: name, dial: dial}
	l.current, l.endCalls = context.WithCancel(context.Background())
	return l
}

// SetAddress says where the leader is, or with "" that there is none.
func (l *Leader[Role]) SetAddress(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if address != l.address {
		l.endCalls()
		l.address = address
		l.current, l.endCalls = context.WithCancel(context.Background())
	}
}

// SetLocal sends calls straight to role, until unset is called. Those in progress end with term.
func (l *Leader[Role]) SetLocal(term context.Context, role *Role) (unset func()) {
	set := func(role *Role) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.local, l.term = role, term
	}
	set(role)
	return func() { set(nil) }
}

func (l *Leader[Role]) absent() error {
	return noLeader{api.Errorf(api.ErrorUnavailable, "no %s is leading; check that a server has that role and reaches Consul", l.name)}
}

// noLeader marks the failure to reach a leader, as opposed to a leader's own answer.
type noLeader struct{ error }

func (n noLeader) Unwrap() error { return n.error }

func isNoLeader(err error) bool {
	_, ok := err.(noLeader)
	return ok
}

// answer keeps a leader's own error apart from the failure to reach it.
type answer[Out any] struct {
	Value Out        `json:"value"`
	Error *api.Error `json:"error,omitempty"`
}

// LeaderMethod is something that a role's leader does for any server.
type LeaderMethod[Role, In, Out any] struct {
	Name string
	// Wait is how long a caller waits for a leader that is missing or changing.
	Wait time.Duration
	Do   func(role *Role, ctx context.Context, in In) (Out, error)
}

func (m LeaderMethod[Role, In, Out]) remote(l *Leader[Role]) Method[In, answer[Out]] {
	return Method[In, answer[Out]]{Verb: http.MethodPost, Path: "/" + l.name + "/" + m.Name}
}

// HandleLeader serves a method to other servers. It fails unless this process leads, and never forwards.
func HandleLeader[Caller, Role, In, Out any](mux *http.ServeMux, guard Guard[Caller], l *Leader[Role], m LeaderMethod[Role, In, Out]) {
	Handle(mux, guard, m.remote(l), func(ctx context.Context, _ Caller, in In) (answer[Out], error) {
		out, err := m.CallLocal(ctx, l, in)
		if err == nil || isNoLeader(err) {
			return answer[Out]{Value: out}, err
		}
		return answer[Out]{Error: api.AsError(err)}, nil
	})
}

// Call tries again if the leader changes meanwhile, so the method must be safe to repeat.
func (m LeaderMethod[Role, In, Out]) Call(ctx context.Context, l *Leader[Role], in In) (out Out, err error) {
	var giveUp time.Time
	err = leaderPoll.Do(ctx, func() (err error) {
		began := time.Now()
		out, err = m.try(ctx, l, in, true)
		// A call that lasted had a leader, so the wait for the next one starts afresh.
		if giveUp.IsZero() || time.Since(began) > m.Wait {
			giveUp = time.Now().Add(m.Wait)
		}
		if isNoLeader(err) && time.Now().Before(giveUp) {
			return err
		}
		return blocking.Permanent(err)
	}, nil)
	return out, err
}

// CallLocal fails at once unless this process leads.
func (m LeaderMethod[Role, In, Out]) CallLocal(ctx context.Context, l *Leader[Role], in In) (Out, error) {
	return m.try(ctx, l, in, false)
}

func (m LeaderMethod[Role, In, Out]) try(ctx context.Context, l *Leader[Role], in In, forward bool) (out Out, err error) {
	l.mu.Lock()
	local, leading, address := l.local, l.term, l.address
	if local == nil {
		leading = l.current
	}
	l.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(leading, cancel)()

	switch {
	case local != nil:
		out, err = m.Do(local, ctx, in)
	case address == "" || !forward:
		return out, l.absent()
	default:
		var reply answer[Out]
		if reply, err = m.remote(l).Call(ctx, l.dial(address), in); api.HasCode(err, api.ErrorUnavailable) {
			return out, noLeader{err}
		}
		if out = reply.Value; reply.Error != nil {
			err = reply.Error
		}
	}
	if err != nil && leading.Err() != nil {
		err = l.absent()
	}
	return out, err
}
