package scheduler

import (
	"strconv"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/language"
	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/jobspecs"
)

// surplusLife is how long spare allocations are kept, in case the burst that started them returns.
const surplusLife = 10 * time.Second

// metaCustom tells a later leader what kind of runtime a job has, even if its environment has changed since.
const metaCustom = "bivy_custom_runtime"

// pool is an environment's runtime job and allocations.
type pool struct {
	key api.Key
	// env is nil once the pool should go.
	env *api.Environment
	// users counts functions, for a built-in environment has a pool only while it has any.
	users int
	// job is nil if env cannot be made into one.
	job    *nomad.Job
	digest string

	// inNomad is whether the job may exist there, and registered is the digest that it is known to have.
	inNomad    bool
	registered string
	writing    bool

	allocations []*allocation // oldest first
	dispatching int
	queue       loadQueue
	footprint   int64
	// loading counts the loads in flight.
	loading int
	burst   burst
	// evicting is set while workers are asked which instances are idle.
	evicting bool

	// failure is the latest of failures in a row to start an allocation.
	failure  string
	failures int
	failedAt time.Time
	retryAt  time.Time
	// broken is of the failures that Nomad's clients report. It counts only while failures does.
	broken breakage

	refillAt, surplusSince   time.Time
	lastPlaced, lastEviction time.Time
}

func (s *Scheduler) pool(key api.Key) *pool {
	p := s.pools[key]
	if p == nil {
		p = &pool{key: key}
		s.pools[key] = p
	}
	return p
}

func (p *pool) ref() nomadjob.Ref {
	return nomadjob.Ref{Namespace: p.key.Namespace, ID: nomadjob.RuntimeJobID(p.key.Name)}
}

func (p *pool) exclusive() bool { return p.env.Spec.FunctionsPerAllocation == 1 }

// reserve is how many places should be free.
func (p *pool) reserve() int {
	base := *p.env.Spec.PoolSize
	if p.env.Spec.FunctionsPerAllocation == api.Infinite {
		base = min(base, 1)
	}
	return p.burst.reserve(base, p.placesPerAllocation())
}

func (p *pool) vacancy() occupancy {
	return occupancy{
		capacity:  p.env.Spec.FunctionsPerAllocation,
		limit:     int64(p.env.Spec.Resources.Memory) * mebibyte,
		footprint: p.footprint,
	}
}

func (p *pool) placesPerAllocation() int { return p.vacancy().room() }

func (p *pool) supply() supply {
	s := supply{
		needed: p.reserve() + p.queue.waiting, starting: p.dispatching,
		perAllocation: p.placesPerAllocation(), failing: p.failures > 0,
	}
	for _, a := range p.allocations {
		if a.starting() {
			s.starting++
		}
		s.free += a.room()
	}
	return s
}

func (s *Scheduler) countUser(key api.Key, delta int, now time.Time) {
	p := s.pool(key)
	if p.users += delta; p.users == 0 || p.users == 1 && delta > 0 {
		s.syncEnvironment(p, now)
	}
}

// syncEnvironment takes in a change to an environment, or to whether it is used.
func (s *Scheduler) syncEnvironment(p *pool, now time.Time) {
	env := s.config.Mirror.Environment(p.key.Namespace, p.key.Name)
	if env != nil && env.Metadata.UID == "" && p.users == 0 {
		env = nil // built in, and unused
	}
	was, oldDigest := p.env, p.digest
	p.env, p.job, p.digest = env, nil, ""
	var err error
	if env != nil {
		if p.job, err = jobspecs.RuntimeJob(env, s.config.Platform); err == nil {
			p.digest = p.job.Meta[nomadjob.MetaDigest]
			p.job.Meta[metaCustom] = strconv.FormatBool(env.Spec.Language == "")
		}
	}
	if p.digest == oldDigest && (was == nil) == (env == nil) && err == nil {
		return
	}
	p.failure, p.failures, p.retryAt = "", 0, time.Time{}
	if err != nil {
		p.job, p.failure = nil, err.Error()
	}
	if env != nil {
		p.footprint = language.Named(env.Spec.Language).Footprint.Reserved
	}
	for _, v := range s.versions {
		if v.id.Namespace == p.key.Namespace && v.def != nil && v.def.Environment == p.key.Name {
			v.retryAt = time.Time{} // the change may be what the code was missing
			s.ticking[v] = struct{}{}
		}
	}
	s.reconcilePool(p, now)
}
