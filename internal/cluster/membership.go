package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/listener"
)

const (
	announcedPoll = 20 * time.Millisecond
	// successorWait is how long a server that has resigned leaves the lock to others.
	successorWait = 3 * time.Second
)

// Announce lists one of this server's ports under a service, until ctx ends.
func (s *Servers) Announce(ctx context.Context, service string, port *listener.Port, tags []string) error {
	if port.Secure {
		tags = slices.Concat(tags, []string{discovery.TLSTag})
	}
	return s.config.Catalog.Announce(ctx, service, s.config.ID, port.Address, tags)
}

// AwaitAnnounced waits until others find this server under a service, and reports false if ctx ended first.
func (s *Servers) AwaitAnnounced(ctx context.Context, service string) bool {
	for {
		peers, _ := s.config.Catalog.Peers(ctx, service) // Announce logs why Consul fails
		if slices.ContainsFunc(peers, s.isSelf) {
			return true
		}
		if !blocking.Sleep(ctx, announcedPoll) {
			return false
		}
	}
}

// LeadUntilRelieved runs lead, which stands for election until its context ends.
//
// When handOver is closed, the role goes to another server. If none takes it, this
// one leads until ctx ends, since the calls that it is finishing may need it.
func (s *Servers) LeadUntilRelieved(ctx context.Context, handOver <-chan struct{}, lead func(context.Context) error) error {
	var resigning sync.WaitGroup
	defer resigning.Wait()
	standing, resign := context.WithCancel(ctx)
	defer resign()
	resigning.Go(func() {
		select {
		case <-standing.Done():
		case <-handOver:
			// While Consul cannot list the others, it cannot elect one either.
			if others, _ := s.askForOthers(standing); len(others) > 0 {
				resign()
			}
		}
	})
	if err := lead(standing); err != nil || !blocking.Sleep(ctx, successorWait) {
		return err
	}
	return lead(ctx)
}
