package plan

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/health"
	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/workerapi"
)

var errNoAnswer = api.Errorf(api.ErrorUnavailable, "no answer")

func TestADeposedLeaderStopsNoWorkerThatRefusesIt(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", 1)
	job, _ := f.run(f.addFunction("f", "e", 0, 1))
	refusal := Polled{Job: job, Err: api.Errorf(api.ErrorConflict, "succeeded")}

	// Without word from Consul, a term counts as confirmed for 10 s. Earlier failures of other kinds prove nothing.
	f.step(Polled{Job: job, Err: errNoAnswer})
	f.pass(time.Hour)
	f.step(refusal)
	f.pass(10 * time.Second)
	f.step(refusal)
	require.Empty(t, take[Resign](f))
	f.pass(time.Hour)
	f.step(TermChanged{Confirmed: false}, refusal)
	one[Resign](f)
	require.Empty(t, take[Disconnect](f))
}

func TestAWorkerCannotClaimWhatIsAnothers(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", api.Infinite)
	f.addEnvironment("other", 1)
	job, own := f.run(f.addFunction("f", "e", 0, 5))
	_, neighbours := f.run(f.addFunction("g", "other", 0, 5))
	take[Publish](f)

	foreign, unknown := own, own
	foreign.ID, foreign.Version.Namespace, unknown.ID, neighbours.Phase = "foreign", "bank", "unknown", workerapi.Draining
	f.report(job, own, foreign, neighbours, unknown)
	require.Equal(t, "unknown", one[Publish](f).Instance.ID)
	require.Empty(t, take[Withdraw](f))
}

func TestALastErrorQuotesNoNeighbour(t *testing.T) {
	const cause = "allocation 1 ended: it ran out of memory\n[shop/cart@2] mine\n[shop/cart-admin@1] theirs\nthe worker's"
	require.Equal(t, "allocation 1 ended: it ran out of memory\n[shop/cart@2] mine\nthe worker's",
		withoutNeighbours(cause, workerapi.Version{Namespace: "shop", Function: "cart", Number: 2}))
}

func TestASilentWorkerIsReplacedBeforeItIsGivenUp(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", 1)
	job, _ := f.run(f.addFunction("f", "e", 0, 1))
	silence := Polled{Job: job, Err: errNoAnswer}
	f.step(silence)
	require.Empty(t, take[Dispatch](f))
	f.pass(replaceAfter)
	f.step(silence)
	one[Dispatch](f)
	require.Equal(t, "unreachable", f.Pools("shop")[0].AllocationDetails[0].State)
	require.Empty(t, take[Withdraw](f), "routers may still reach it")
	f.pass(silenceLimit)
	f.step(silence)
	one[Withdraw](f)
	require.Contains(t, one[LogEnd](f).Cause, "does not answer")
}

func TestAnInstanceWhoseLoadLostItsReplyDoesNotExceedMax(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", api.Infinite)
	v := f.addFunction("f", "e", 1, 1)
	first := f.boot()
	lost := one[Load](f).Instance
	f.step(Loaded{Instance: lost, Err: errNoAnswer})
	f.boot()
	second := f.loaded()[0]
	f.report(first, workerapi.InstanceState{ID: lost, Version: v, Phase: workerapi.Ready, Connections: 1})
	require.Equal(t, second.ID, one[Unload](f).Instance)
}

func TestAnotherLeadersWorkerIsAskedBeforeItIsStopped(t *testing.T) {
	job := nomadjob.Ref{Namespace: "shop", ID: "found"}
	find := func(status ClientStatus) *fixture {
		f := newFixture(t)
		f.addEnvironment("e", 1)
		f.place(job, status)
		f.step(JobListed{Job: job, Pool: environmentKey("shop", "e"), Meta: JobMeta{Digest: "older"}, Dispatched: true})
		require.Empty(t, take[StopJob](f), status)
		return f
	}
	for _, status := range []ClientStatus{StatusRunning, "pending"} {
		f := find(status)
		f.report(job)
		require.Equal(t, StopJob{Job: job, Purge: true}, one[StopJob](f))
	}

	// A task that has really not started, as during a slow pull, is not waited for.
	f, silence := find("pending"), Polled{Job: job, Err: errNoAnswer}
	for range 2 {
		f.step(silence)
		require.Empty(t, take[StopJob](f))
		f.pass(silenceLimit)
	}
	f.step(silence)
	require.Equal(t, StopJob{Job: job, Purge: true}, one[StopJob](f))
	require.Empty(t, f.Pools("shop")[0].Problem)
}

func TestAJobThatADeposedLeaderPutBackIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", 1, func(s *api.EnvironmentSpec) { s.PoolSize = new(1) })
	job, pool, older := f.boot(), environmentKey("shop", "e"), JobMeta{Digest: "older"}
	f.pass(sweepInterval)
	f.step(JobListed{Pool: pool, Meta: older}, JobListed{Job: job, Pool: pool, Meta: older, Dispatched: true}, JobsListed{})
	require.Equal(t, job, one[StopJob](f).Job)
	require.Empty(t, take[Dispatch](f), "it would start the older job again")
	register := one[Register](f)
	require.Equal(t, "d", register.Digest)
	f.step(Registered{Register: register})
	one[Dispatch](f)
}

func TestAPurgeWaitsForADrainToEnd(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", 1, func(s *api.EnvironmentSpec) { s.PoolSize = new(1) })
	job := f.boot()
	f.step(DrainsChanged{[]string{"n"}})
	require.Equal(t, StopJob{Job: job}, one[StopJob](f))
	f.step(JobStopped{StopJob: StopJob{Job: job}, Err: errors.New("Nomad is down")})
	f.pass(time.Second)
	f.step(JobStopped{StopJob: one[StopJob](f)})
	f.pass(purgeHold - time.Minute)
	require.Empty(t, take[StopJob](f))
	f.step(DrainsChanged{})
	require.Equal(t, StopJob{Job: job, Purge: true}, one[StopJob](f))
}

func TestOnlyALastingCauseMakesAPoolUnstartable(t *testing.T) {
	at := func(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }
	p := &pool{meta: JobMeta{Digest: "d"}, failure: "exited", failures: 3}
	require.Empty(t, p.unstartable(at(0)), "Nomad may be down")

	p.broken.note(at(0), at(1), 0)
	p.broken.note(at(0), at(2), 0)
	require.Empty(t, p.unstartable(at(2)), "they began together")
	p.broken.note(at(3), at(4), downloadPatience)
	require.Empty(t, p.unstartable(at(4)), "a server may be restarting")
	p.broken.note(at(5), at(6), 0)
	require.Equal(t, "exited", p.unstartable(at(6)))

	a := &allocation{pool: p, meta: p.meta, trackedAt: at(7)}
	p.pending.set(a, 0)
	p.starting.set(a, 0)
	require.Empty(t, p.unstartable(at(8)), "it may be mended")
	require.Equal(t, "exited", p.unstartable(at(20)))

	p.failures, a.blockage = 0, nomadjob.Blockage{Reason: "full", Exhausted: true}
	require.Empty(t, p.unstartable(at(20)))
	a.blockage = nomadjob.Blockage{Reason: "no driver", Unfit: true}
	require.Equal(t, "no driver", p.unstartable(at(20)))
}

func TestCallsAndReportsAreToldOfARuntimeThatCannotStart(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", 1)
	v := f.addFunction("f", "e", 0, 1)
	f.demand(v, 1)
	for range 2 {
		require.Empty(t, take[Answer](f))
		f.pass(300 * time.Millisecond)
		f.place(f.dispatched(one[Dispatch](f)), StatusFailed)
		f.step(EndExplained{Job: one[ExplainEnd](f).Job, Cause: "no such command"})
	}
	require.True(t, api.HasCode(one[Answer](f).Err, api.ErrorLoadFailed))
	require.Equal(t, "no such command", f.Activity(functionKey(v), f.clock).LastError.Message)
	require.Equal(t, map[string]health.PoolFault{"shop/e": {Cause: "no such command", Stalled: true}}, f.Faults(health.Query{Namespace: "shop"}, f.clock).Pools)
}

func TestCrashesInARowAreReportedAndSlowTheRestarts(t *testing.T) {
	f := newFixture(t)
	f.addEnvironment("e", api.Infinite)
	v := f.addFunction("f", "e", 1, 1)
	job := f.boot()
	for range 2 {
		exit := workerapi.Exit{ID: f.loaded()[0].ID, Cause: "segmentation fault"}
		f.step(Polled{Job: job, State: workerapi.State{Exits: []workerapi.Exit{exit}}})
	}
	require.Empty(t, take[Load](f))
	require.Equal(t, map[int]health.VersionFault{1: {Crash: "an instance of version 1 ended: segmentation fault"}},
		f.Faults(health.Query{Namespace: "shop", UID: v.UID}, f.clock).Versions[v.UID])
	require.Equal(t, []nomadjob.Ref{job}, f.LogSources("shop", v.UID, f.clock.Add(-time.Second)), "it may hold the last lines")
	require.Empty(t, f.LogSources("shop", v.UID, f.clock))
	f.pass(2 * time.Second)
	one[Load](f)
}
