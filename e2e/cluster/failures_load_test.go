//go:build cluster && linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/e2e/cluster/internal/site"
	"github.com/bivyfn/bivy/e2e/internal/harness"
	"github.com/bivyfn/bivy/internal/blocking"
)

// The kinds of load. The first two are also the names of functions, and their replies.
const (
	warmCall  = "warm"
	coldCall  = "cold"
	loadWrite = "write"
)

// loadAttempt is one call or write, which is never repeated once a server has had it.
type loadAttempt struct {
	kind, id string
	// server took it. It was dialled no earlier than dialled.
	server                  bivyServer
	started, dialled, ended time.Time
	err                     error
}

// steadyLoad calls and writes at a fixed pace, through a balancer's view of the servers.
type steadyLoad struct {
	*drill
	stop    func()
	serial  atomic.Int64
	clients *http.Client

	mu sync.Mutex
	// open holds, for each attempt, what ends its wait for a server on a node.
	open     map[*loadAttempt]func(*site.Node)
	finished []*loadAttempt
}

func startLoad(d *drill) *steadyLoad {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	l := &steadyLoad{
		drill: d, open: map[*loadAttempt]func(*site.Node){},
		// With a connection for each call, Go's client repeats none.
		clients: &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext}},
	}
	pace := func(kind string, every time.Duration, atOnce int) {
		places := make(chan struct{}, atOnce)
		running.Go(func() {
			for blocking.Sleep(ctx, every) {
				select {
				case places <- struct{}{}:
					running.Go(func() {
						l.attempt(ctx, kind)
						<-places
					})
				default:
				}
			}
		})
	}
	pace(warmCall, 50*time.Millisecond, 32)
	pace(coldCall, 2500*time.Millisecond, 4)
	pace(loadWrite, time.Second, 4)
	running.Go(func() {
		for blocking.Sleep(ctx, 500*time.Millisecond) {
			_ = d.findServers() // the last list stands while Nomad is down
		}
	})
	l.stop = func() {
		cancel()
		running.Wait()
	}
	return l
}

// attempt moves on to another server only if one is not ready, or takes no connection.
func (l *steadyLoad) attempt(load context.Context, kind string) {
	serial := l.serial.Add(1)
	a := &loadAttempt{kind: kind, id: fmt.Sprint(kind, "-", serial), started: time.Now()}
	l.mu.Lock()
	l.open[a] = func(*site.Node) {}
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(load, 2*harness.Patience)
	defer cancel()
	a.err = errors.New("no server was ready")
	for turn := int(serial); ctx.Err() == nil; turn++ {
		if servers := l.servers(); len(servers) > 0 {
			if server := servers[turn%len(servers)]; l.ready(server) == nil && l.send(ctx, a, server) {
				break
			}
		}
		blocking.Sleep(ctx, 10*time.Millisecond)
	}
	a.ended = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.open, a); load.Err() == nil {
		l.finished = append(l.finished, a)
	}
}

// send reports false if the server took no connection.
func (l *steadyLoad) send(ctx context.Context, a *loadAttempt, server bivyServer) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	l.open[a] = func(n *site.Node) {
		if n == server.node {
			cancel()
		}
	}
	l.mu.Unlock()
	a.server, a.dialled = server, time.Now()
	if a.kind == loadWrite {
		_, a.err = l.api(server).Routes().Create(ctx, &api.Route{
			Metadata: api.Metadata{Name: a.id},
			Spec:     api.RouteSpec{Path: "/" + a.id, Function: api.FunctionReference{Name: warmCall}},
		})
		return true
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	a.err = l.call(ctx, a, "/"+a.kind, a.kind)
	return connected.Load()
}

func (l *steadyLoad) call(ctx context.Context, a *loadAttempt, path, want string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+a.server.router+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("X-Request-Id", a.id)
	resp, err := l.clients.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return errors.Join(err, expect(resp.StatusCode == http.StatusOK && string(body) == want, "%s: %s", resp.Status, body))
}

// abandon gives up on the servers of a node that Nomad has lost.
func (l *steadyLoad) abandon(n *site.Node) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, giveUp := range l.open {
		giveUp(n)
	}
}

// succeededSince says which kind of load has had no success that began after a time.
func (l *steadyLoad) succeededSince(since time.Time, kinds ...string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	succeeded := map[string]bool{}
	for _, a := range l.finished {
		succeeded[a.kind] = succeeded[a.kind] || a.err == nil && a.started.After(since)
	}
	for _, kind := range kinds {
		if !succeeded[kind] {
			return fmt.Errorf("no %s has succeeded", kind)
		}
	}
	return nil
}

// take hands over the attempts that have ended, once all have that began before a time.
func (l *steadyLoad) take(before time.Time) ([]*loadAttempt, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.open {
		if a.started.Before(before) {
			return nil, fmt.Errorf("%s has been open since %s", a.id, a.started.Format(time.TimeOnly))
		}
	}
	taken := l.finished
	l.finished = nil
	return taken, nil
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
