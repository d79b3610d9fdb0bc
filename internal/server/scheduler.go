package server

import (
	"context"
	"net/http"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/health"
	"github.com/bivyfn/bivy/internal/observe/logbook"
	"github.com/bivyfn/bivy/internal/store"
	"github.com/bivyfn/bivy/jobspecs"
	"github.com/bivyfn/bivy/scheduler"
)

const (
	// failoverPatience outlasts a dead leader's lock.
	failoverPatience = 40 * time.Second
	// reportPatience covers an election, but does not hold a report up for a failover.
	reportPatience = 2 * time.Second
)

// schedulerLink is the leading scheduler, as the other roles see it.
type schedulerLink struct{ *leader[scheduler.Scheduler] }

func (s *server) startScheduler(l, duties *layer, platform jobspecs.Platform) {
	s.scheduler = schedulerLink{followLeader[scheduler.Scheduler](s, l, roleScheduler)}
	if !s.config.has(roleScheduler) {
		return
	}
	s.scheduler.campaign(l, duties, func(term store.Term) (*scheduler.Scheduler, func(context.Context) error) {
		role := scheduler.New(scheduler.Config{
			Store: s.store, Mirror: s.mirror, Catalog: s.catalog, Nomad: s.nomad, Signer: s.signer,
			Platform: platform, Archives: archiveSource{s}, URL: s.ownURL(), Secrets: s.secrets, Logger: s.log.Named(roleScheduler),
		})
		return role, func(ctx context.Context) error { return role.Run(ctx, term) }
	})
}

// keyAt names an object as of a revision of the store.
type keyAt struct {
	Key      api.Key `json:"key"`
	Revision uint64  `json:"revision"`
}

type schedulerMethod[In, Out any] = method[scheduler.Scheduler, In, Out]

var (
	demandMethod   = schedulerMethod[discovery.Demand, []discovery.Instance]{"demand", 0, (*scheduler.Scheduler).Demand}
	poolsMethod    = schedulerMethod[string, []api.Pool]{"pools", reportPatience, (*scheduler.Scheduler).Pools}
	activityMethod = schedulerMethod[api.Key, api.FunctionActivity]{"activity", reportPatience, (*scheduler.Scheduler).Activity}
	faultsMethod   = schedulerMethod[health.Query, health.Faults]{"faults", reportPatience, (*scheduler.Scheduler).Faults}
	logsMethod     = schedulerMethod[logbook.Query, logbook.Page]{"logs", reportPatience, (*scheduler.Scheduler).Logs}
	stuckMethod    = schedulerMethod[string, none]{"stuck", 0, func(s *scheduler.Scheduler, ctx context.Context, id string) (none, error) {
		return none{}, s.ReportStuck(ctx, id)
	}}
	awaitMethod = schedulerMethod[keyAt, none]{"await", failoverPatience, func(s *scheduler.Scheduler, ctx context.Context, at keyAt) (none, error) {
		return none{}, s.Await(ctx, at.Key, at.Revision)
	}}
)

func (l schedulerLink) handle(mux *http.ServeMux) {
	demandMethod.handle(l.leader, mux)
	poolsMethod.handle(l.leader, mux)
	activityMethod.handle(l.leader, mux)
	faultsMethod.handle(l.leader, mux)
	stuckMethod.handle(l.leader, mux)
	awaitMethod.handle(l.leader, mux)
	logsMethod.handle(l.leader, mux)
}

func (l schedulerLink) Demand(ctx context.Context, d discovery.Demand) ([]discovery.Instance, error) {
	return demandMethod.call(ctx, l.leader, d)
}

func (l schedulerLink) Pools(ctx context.Context, namespace string) ([]api.Pool, error) {
	return poolsMethod.call(ctx, l.leader, namespace)
}

func (l schedulerLink) Activity(ctx context.Context, function api.Key) (api.FunctionActivity, error) {
	return activityMethod.call(ctx, l.leader, function)
}

func (l schedulerLink) Faults(ctx context.Context, q health.Query) (health.Faults, error) {
	return faultsMethod.call(ctx, l.leader, q)
}

func (l schedulerLink) ReportStuck(ctx context.Context, instanceID string) error {
	_, err := stuckMethod.call(ctx, l.leader, instanceID)
	return err
}

func (l schedulerLink) Await(ctx context.Context, function api.Key, revision uint64) error {
	_, err := awaitMethod.call(ctx, l.leader, keyAt{function, revision})
	return err
}

func (l schedulerLink) Logs(ctx context.Context, q logbook.Query) (logbook.Page, error) {
	return logsMethod.call(ctx, l.leader, q)
}
