package builder

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/builder/internal/protocol"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/jobspecs"
)

const (
	sweepInterval = time.Minute
	jobsRetry     = 5 * time.Second
	// briefRequest bounds a request to Nomad that a later one can make up for.
	briefRequest = 5 * time.Second
)

// jobs keeps Nomad's build jobs in line with the environments and the builds.
type jobs struct {
	config Config
	client nomadjob.Client
	wake   chan struct{}

	// writing is held across a change in Nomad and its record in dispatched.
	writing    sync.Mutex
	dispatched map[nomadjob.Ref]bool

	mu sync.Mutex
	// users counts each environment's packages that are built from source.
	users map[api.Key]int
	stale map[api.Key]bool
}

func newJobs(config Config) *jobs {
	return &jobs{
		config: config, client: nomadjob.Client{Nomad: config.Nomad}, wake: make(chan struct{}, 1),
		dispatched: map[nomadjob.Ref]bool{}, users: map[api.Key]int{}, stale: map[api.Key]bool{},
	}
}

func parentOf(env api.Key) nomadjob.Ref {
	return nomadjob.Ref{Namespace: env.Namespace, ID: nomadjob.BuildJobID(env.Name)}
}

func (j *jobs) describe(env *api.Environment) (*nomad.Job, error) {
	return jobspecs.BuildJob(env, j.config.Platform, j.config.Settings.forJobs())
}

func (j *jobs) observe(events []store.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range events {
		if e.Key.Kind == api.KindEnvironment {
			j.stale[e.Key] = true
		}
		// In this order, an update never passes through zero.
		j.countUser(e.New, 1)
		j.countUser(e.Old, -1)
	}
	if len(j.stale) > 0 {
		blocking.Wake(j.wake)
	}
}

func (j *jobs) countUser(o api.Object, delta int) {
	pkg, _ := o.(*api.Package)
	if pkg == nil || pkg.Spec.Deployment != nil {
		return
	}
	env := environmentOf(pkg)
	before := j.users[env]
	if j.users[env] += delta; j.users[env] == 0 {
		delete(j.users, env)
	}
	if before == 0 || before+delta == 0 {
		j.stale[env] = true
	}
}

func (j *jobs) markStale(env api.Key) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stale[env] = true
}

// keep registers and removes environments' jobs, and collects leftovers, until ctx ends.
func (j *jobs) keep(ctx context.Context, term store.Term) {
	tick := time.NewTicker(jobsRetry)
	defer tick.Stop()
	var swept time.Time
	for failing := false; ctx.Err() == nil; {
		if term.Confirmed() {
			var err error
			if time.Since(swept) >= sweepInterval {
				if err = j.sweep(ctx); err == nil {
					swept = time.Now()
				}
			}
			if err = errors.Join(err, j.syncStale(ctx)); err != nil && !failing && ctx.Err() == nil {
				j.config.Logger.Warn("updating build jobs failed; retrying", "error", err)
			}
			failing = err != nil
		}
		select {
		case <-ctx.Done():
		case <-j.wake:
		case <-tick.C:
		}
	}
}

func (j *jobs) syncStale(ctx context.Context) (last error) {
	j.mu.Lock()
	stale := j.stale
	j.stale = map[api.Key]bool{}
	j.mu.Unlock()
	for env := range stale {
		if err := j.sync(ctx, env); err != nil {
			j.markStale(env)
			last = err
		}
	}
	return last
}

func (j *jobs) sync(ctx context.Context, env api.Key) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if job := j.wanted(env); job != nil {
		return j.client.Register(ctx, env.Namespace, job)
	}
	return j.client.Purge(ctx, parentOf(env))
}

// wanted returns the job that an environment should have, or nil.
func (j *jobs) wanted(key api.Key) *nomad.Job {
	j.mu.Lock()
	used := j.users[key] > 0
	j.mu.Unlock()
	env := j.config.Mirror.Environment(key.Namespace, key.Name)
	if env == nil || env.Metadata.UID == "" && !used {
		return nil
	}
	job, _ := j.describe(env) // a build that needs the job reports why there is none
	return job
}

// sweep purges dispatches that no build follows, such as an earlier leader's, and jobs whose environments are gone.
func (j *jobs) sweep(ctx context.Context) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	prefix := nomadjob.BuildJobID("")
	list, err := j.client.List(ctx, prefix)
	for _, job := range list {
		ref := nomadjob.Ref{Namespace: job.Namespace, ID: job.ID}
		env := api.Key{Kind: api.KindEnvironment, Namespace: job.Namespace, Name: strings.TrimPrefix(job.ID, prefix)}
		ours := job.Meta[nomadjob.MetaEnvironment] != ""
		if ours && !j.dispatched[ref] && (job.ParentID != "" || j.wanted(env) == nil) {
			err = errors.Join(err, j.client.Purge(ctx, ref))
		}
	}
	return err
}

// dispatch registers the job first, so that the build runs under exactly the settings that it will record.
func (j *jobs) dispatch(ctx context.Context, env api.Key, job *nomad.Job, p protocol.Payload) (nomadjob.Ref, error) {
	payload, err := json.Marshal(p)
	if err != nil {
		return nomadjob.Ref{}, err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	defer j.markStale(env) // the environment may have changed or gone meanwhile
	if err := j.client.Register(ctx, env.Namespace, job); err != nil {
		return nomadjob.Ref{}, err
	}
	ref, err := j.client.Dispatch(ctx, parentOf(env), payload)
	if err == nil {
		j.dispatched[ref] = true
	}
	return ref, err
}

// release stops and purges a dispatch, even if ctx has ended.
func (j *jobs) release(ctx context.Context, job nomadjob.Ref) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefRequest)
	defer cancel()
	if err := j.client.Purge(ctx, job); err != nil {
		j.config.Logger.Warn("a build's job is left for the next sweep", "error", err)
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	delete(j.dispatched, job)
}

// allocation returns a dispatch's first allocation, or nil.
func (j *jobs) allocation(ctx context.Context, job nomadjob.Ref) (first *nomad.AllocationListStub, err error) {
	ctx, cancel := context.WithTimeout(ctx, briefRequest)
	defer cancel()
	list, _, err := j.config.Nomad.Jobs().Allocations(job.ID, false, (&nomad.QueryOptions{Namespace: job.Namespace}).WithContext(ctx))
	for _, a := range list {
		if first == nil || a.CreateIndex < first.CreateIndex {
			first = a
		}
	}
	return first, err
}

// isRefusal reports whether Nomad turned a request down, so that trying again is no use.
func isRefusal(err error) bool {
	status, body := nomadjob.Reply(err)
	if status == 0 || status == http.StatusTooManyRequests {
		return false
	}
	// Nomad answers 500 to an invalid job too, and only the text tells that from an outage.
	return status < http.StatusInternalServerError || strings.Contains(body, "occurred:") || strings.Contains(body, "nonexistent")
}
