package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// sessionTTL is Consul's minimum. A dead leader's lock lasts up to twice as long.
	sessionTTL    = 10 * time.Second
	renewInterval = sessionTTL / 4
)

// The locks, each of which has one leader.
const (
	SchedulerLock = "scheduler"
	BuilderLock   = "builder"
	TriggersLock  = "triggers"
	// AsyncLock is apart from the triggers' own, so that timers move on while a stopping server finishes slow calls.
	AsyncLock = "async"
	// CollectorLock is held by the server that deletes unused archives.
	CollectorLock = "collector"
)

// Term is one stretch of leadership.
type Term struct {
	// Number is greater than that of every earlier term.
	Number uint64
	// Confirmed is false while the leader is out of touch with Consul, and so may have a successor.
	Confirmed func() bool
}

type lockHolder struct {
	Address string `json:"address"`
}

// Lead calls run for each term that this process wins, until ctx ends. run's
// context ends when the lock is known to be lost. Others find the leader at address.
func (s *Store) Lead(ctx context.Context, role, address string, log hclog.Logger, run func(context.Context, Term) error) error {
	var leftover string
	blocking.Remote.Supervise(ctx, sessionTTL, func() {
		err := s.campaign(ctx, role, address, &leftover, log, run)
		if err != nil && ctx.Err() == nil && !errors.Is(err, context.Canceled) {
			log.Warn("not leading; trying again", "error", err)
		}
	})
	return nil
}

// campaign lasts for one Consul session. It leaves that in leftover if it cannot
// destroy it, for the next campaign to: it may hold the lock until it expires.
func (s *Store) campaign(ctx context.Context, role, address string, leftover *string, log hclog.Logger, run func(context.Context, Term) error) error {
	if *leftover != "" {
		if _, err := s.consul.Session().Destroy(*leftover, writeOptions(ctx)); err == nil {
			*leftover = ""
		}
	}
	var renewed atomic.Pointer[time.Time]
	renewed.Store(new(time.Now()))
	// Terms fence a deposed leader, so the lock needs no delay. Zero would mean Consul's 15 s.
	entry := &consul.SessionEntry{Name: "bivy-" + role, TTL: sessionTTL.String(), LockDelay: time.Millisecond}
	session, _, err := s.consul.Session().CreateNoChecks(entry, writeOptions(ctx))
	if err != nil {
		return err
	}
	// The lock is kept until run returns, so that no successor repeats the work that it is finishing.
	holding, release := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer func() {
		cancel()
		release()
		helpers.Wait()
		brief, done := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer done()
		if _, err := s.consul.Session().Destroy(session, writeOptions(brief)); err != nil {
			*leftover = session
		}
	}()
	helpers.Go(func() {
		s.keepSession(holding, session, &renewed)
		cancel()
	})

	lock := &consul.KVPair{Key: locksPrefix + role, Session: session, Value: encode(lockHolder{address})}
	number, err := s.acquire(ctx, lock)
	if err != nil {
		return err
	}
	helpers.Go(func() {
		_ = blocking.Watch(ctx, log, s.lockQuery(lock.Key), func(now consul.KVPair) { // ends only with ctx
			if now.Session != session {
				cancel()
			}
		})
	})
	log.Info("leading", "term", number)
	defer log.Info("no longer leading", "term", number)
	return run(ctx, Term{number, func() bool { return ctx.Err() == nil && time.Since(*renewed.Load()) < sessionTTL }})
}

// keepSession returns when Consul says that the session is gone, but not while Consul is silent.
func (s *Store) keepSession(ctx context.Context, session string, renewed *atomic.Pointer[time.Time]) {
	for blocking.Sleep(ctx, renewInterval) {
		asked := time.Now()
		attempt, done := context.WithTimeout(ctx, sessionTTL/2)
		entry, _, err := s.consul.Session().Renew(session, writeOptions(attempt))
		if err == nil && entry != nil {
			renewed.Store(&asked)
		} else if err == nil {
			// A Consul that has just restarted answers a renewal before it has replayed its log.
			entry, _, err = s.consul.Session().Info(session, readOptions(attempt))
		}
		done()
		if err == nil && entry == nil {
			return
		}
	}
}

// acquire waits for the lock, and returns the Consul index at which it was won.
func (s *Store) acquire(ctx context.Context, lock *consul.KVPair) (uint64, error) {
	var waitIndex uint64
	for {
		now, index, err := s.lockQuery(lock.Key)(ctx, waitIndex)
		if err != nil || now.Session == lock.Session {
			return now.ModifyIndex, err
		}
		if waitIndex = index; now.Session != "" {
			continue
		}
		won, _, err := s.consul.KV().Acquire(lock, writeOptions(ctx))
		if err != nil {
			return 0, err
		}
		if waitIndex = 0; !won {
			blocking.Sleep(ctx, 20*time.Millisecond)
		}
	}
}

func (s *Store) lockQuery(path string) func(context.Context, uint64) (consul.KVPair, uint64, error) {
	return func(ctx context.Context, waitIndex uint64) (consul.KVPair, uint64, error) {
		options := readOptions(ctx)
		options.WaitIndex = waitIndex
		pair, meta, err := s.consul.KV().Get(path, options)
		if err != nil {
			return consul.KVPair{}, 0, err
		}
		if pair == nil {
			pair = &consul.KVPair{}
		}
		return *pair, meta.LastIndex, nil
	}
}

// WatchLeader calls fn with the address of a role's leader, or with "" while there is none.
func (s *Store) WatchLeader(ctx context.Context, role string, log hclog.Logger, fn func(address string)) error {
	return blocking.Watch(ctx, log, s.lockQuery(locksPrefix+role), func(lock consul.KVPair) {
		var holder lockHolder
		if lock.Session != "" {
			if err := decode(lock.Key, lock.Value, &holder); err != nil {
				log.Error("cannot tell who leads", "error", err)
			}
		}
		fn(holder.Address)
	})
}

// DeposeLeaders frees every lock, for a caller who knows that their holders are dead.
func (s *Store) DeposeLeaders(ctx context.Context) error {
	locks, _, err := s.consul.KV().List(locksPrefix, readOptions(ctx))
	for _, lock := range locks {
		if lock.Session != "" && err == nil {
			_, err = s.consul.Session().Destroy(lock.Session, writeOptions(ctx))
		}
	}
	return err
}

// HasLeader reports whether a server holds a role's lock.
func (s *Store) HasLeader(ctx context.Context, role string) (bool, error) {
	lock, _, err := s.lockQuery(locksPrefix+role)(ctx, 0)
	if err != nil {
		return false, unavailable(ctx, err)
	}
	return lock.Session != "", nil
}
