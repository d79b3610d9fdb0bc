// Package access finds out what a caller's Nomad token may do. Nomad is the only source of identities and rules.
package access

import (
	"context"
	"crypto/sha256"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// answerTTL is how long an answer of Nomad's is used, and so how long a revocation takes.
	answerTTL  = 5 * time.Second
	askTimeout = 10 * time.Second
	// maxAsking keeps callers from using up the connections that Nomad allows this server.
	maxAsking = 8
	// maxWaiting bounds the questions that are being asked or wait for a turn.
	maxWaiting = 1024
	maxAnswers = 4096
)

// Guard identifies callers. It is safe for concurrent use.
type Guard struct {
	own *nomad.Client
	// tokenless asks for callers. Given no token, own would present Bivy's.
	tokenless *nomad.Client
	mayBeOpen bool
	log       hclog.Logger
	// aclsOff is Nomad's last word. It is false until Nomad has answered.
	aclsOff atomic.Bool

	answers         *lru.Cache[string, answer]
	flights         singleflight.Group
	asking, waiting *semaphore.Weighted
}

type answer struct {
	value   any
	askedAt time.Time
}

// NewGuard does not contact Nomad. Without ACLs everyone may do everything if mayBeOpen, and else nobody anything.
func NewGuard(client *nomad.Client, mayBeOpen bool, log hclog.Logger) *Guard {
	tokenless := *client
	tokenless.SetSecretID("")
	answers, _ := lru.New[string, answer](maxAnswers) // fails only for a size below 1
	return &Guard{
		own: client, tokenless: &tokenless, mayBeOpen: mayBeOpen, log: log,
		answers: answers, asking: semaphore.NewWeighted(maxAsking), waiting: semaphore.NewWeighted(maxWaiting),
	}
}

// Run notices ACLs that are turned on, until ctx ends. An open API thus never waits for Nomad.
func (g *Guard) Run(ctx context.Context) error {
	for blocking.Sleep(ctx, answerTTL) {
		if g.aclsOff.Load() {
			_, _ = g.Enabled(ctx) // while Nomad is down, its last word stands
		}
	}
	return nil
}

// Enabled asks Nomad whether its ACLs are on, and remembers the answer.
func (g *Guard) Enabled(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	enabled, err := Enabled(ctx, g.own)
	if err == nil && g.aclsOff.Swap(!enabled) && enabled {
		g.log.Info("Nomad's ACLs are on now, so the API checks tokens")
	}
	return enabled, err
}

// Identify returns the holder of a token, which is empty for an anonymous caller.
func (g *Guard) Identify(ctx context.Context, token string) (*Caller, error) {
	if !g.aclsOff.Load() {
		found, err := askCached(ctx, g, token, "rules", func(ctx context.Context) (*rules, error) { return g.readRules(ctx, token) })
		if err == nil {
			return &Caller{guard: g, token: token, rules: found}, nil
		}
		if !saysDisabled(err) {
			return nil, unavailable(ctx, err)
		}
		g.aclsOff.Store(true)
	}
	if !g.mayBeOpen {
		return nil, api.Errorf(api.ErrorUnavailable,
			"Nomad's ACLs are off, so no caller can be checked; turn them on, or give the API a loopback address or api.allow_unauthenticated")
	}
	return unchecked(), nil
}

// askCached asks Nomad once for all who present a token at about the same time. It keeps no failure.
func askCached[T any](ctx context.Context, g *Guard, token, question string, ask func(context.Context) (T, error)) (value T, err error) {
	hash := sha256.Sum256([]byte(token))
	key := string(hash[:]) + question
	if kept, ok := g.answers.Get(key); ok && time.Since(kept.askedAt) < answerTTL {
		return kept.value.(T), nil
	}
	flight := g.flights.DoChan(key, func() (any, error) {
		if !g.waiting.TryAcquire(1) {
			return nil, api.Errorf(api.ErrorTooManyRequests, "too many tokens wait to be checked")
		}
		defer g.waiting.Release(1)
		// Others share the answer, so the first caller's leaving must not end the question.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
		defer cancel()
		if err := g.asking.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer g.asking.Release(1)
		askedAt := time.Now()
		value, err := ask(ctx)
		if err == nil {
			g.answers.Add(key, answer{value, askedAt})
		}
		return value, err
	})
	select {
	case <-ctx.Done():
		return value, ctx.Err()
	case result := <-flight:
		value, _ = result.Val.(T)
		return value, result.Err
	}
}
