package builder

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/store"
)

// maxStatusTurns bounds the turns in progress that only write a status, and so take no place among the builds.
const maxStatusTurns = 4

// manager runs the builds that packages ask for, during one term as leader.
type manager struct {
	config  Config
	jobs    *jobs
	handler http.Handler
	wake    chan struct{}
	metrics metrics

	mu      sync.Mutex
	builds  map[api.Key]*build
	arrived uint64
	// running and statusTurns count the turns in progress.
	running, statusTurns int
	// built finds packages that have succeeded, by their BuildInputs.
	built map[string]map[api.Key]*api.Package
	// attempts finds the dispatched builds, by their payloads' Attempt.
	attempts map[string]*attempt
}

// build is a package's place in the queue. It has turns until its BuildID is settled or stale.
type build struct {
	key   api.Key
	id    string
	place uint64
	// cancel is set during a turn, which alone may then use the fields below.
	cancel context.CancelFunc
	// inputs is set during a turn that runs a task.
	inputs string

	notBefore time.Time
	// fullSince is when the cluster first had no room for it.
	fullSince time.Time
	// mustRun is set when an earlier result turned out to be gone.
	mustRun bool
}

func newManager(config Config) *manager {
	m := &manager{
		config: config, jobs: newJobs(config), metrics: newMetrics(), wake: make(chan struct{}, 1),
		builds: map[api.Key]*build{}, built: map[string]map[api.Key]*api.Package{}, attempts: map[string]*attempt{},
	}
	m.handler = m.routes()
	return m
}

func (m *manager) run(ctx context.Context, term store.Term) {
	if !m.catchUp(ctx) {
		return
	}
	var turns sync.WaitGroup
	defer turns.Wait()
	defer m.config.Mirror.Subscribe(m.observe)()
	turns.Go(func() { m.jobs.keep(ctx, term) })
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for ctx.Err() == nil {
		if term.Confirmed() {
			m.startTurns(ctx, &turns)
		}
		select {
		case <-ctx.Done():
		case <-m.wake:
		case <-tick.C:
		}
	}
}

func (m *manager) observe(events []store.Event) {
	m.jobs.observe(events)
	m.mu.Lock()
	defer m.mu.Unlock()
	var packages []*api.Package
	for _, e := range events {
		switch e.Key.Kind {
		case api.KindEnvironment:
			for _, key := range m.config.Mirror.Users(e.Key) {
				if pkg, ok := m.config.Mirror.Get(key).(*api.Package); ok {
					packages = append(packages, pkg)
				}
			}
		case api.KindPackage:
			old, _ := e.Old.(*api.Package)
			pkg, _ := e.New.(*api.Package)
			m.index(e.Key, old, pkg)
			if pkg == nil {
				m.drop(e.Key)
			} else {
				packages = append(packages, pkg)
			}
		}
	}
	// So that a new leader keeps the order in which they came.
	slices.SortStableFunc(packages, func(a, b *api.Package) int {
		return cmp.Compare(a.Metadata.ResourceVersion, b.Metadata.ResourceVersion)
	})
	for _, pkg := range packages {
		m.track(pkg)
	}
	blocking.Wake(m.wake)
}

func (m *manager) index(key api.Key, old, pkg *api.Package) {
	if old != nil {
		inputs := old.Status.BuildInputs
		if delete(m.built[inputs], key); len(m.built[inputs]) == 0 {
			delete(m.built, inputs)
		}
	}
	// A build that names no toolchain was made by other default steps than today's.
	if pkg != nil && pkg.Status.Build == api.BuildSucceeded && pkg.Status.Toolchain != "" {
		inputs := pkg.Status.BuildInputs
		if m.built[inputs] == nil {
			m.built[inputs] = map[api.Key]*api.Package{}
		}
		m.built[inputs][key] = pkg
	}
}

func (m *manager) track(pkg *api.Package) {
	key := api.KeyOf(pkg)
	env := m.environment(pkg)
	again := release.BuildOutdated(pkg, env, hostOf(env, m.config.Platform))
	wanted := needsBuild(pkg) || again
	if b := m.builds[key]; b != nil && wanted && b.id == pkg.Status.BuildID {
		if again && b.inputs != "" {
			b.cancel() // its next turn asks for the new build
		}
		return
	}
	if m.drop(key); wanted {
		m.arrived++
		m.builds[key] = &build{key: key, id: pkg.Status.BuildID, place: m.arrived}
	}
}

func (m *manager) drop(key api.Key) {
	if b := m.builds[key]; b != nil && b.cancel != nil {
		b.cancel()
	}
	delete(m.builds, key)
}

func (m *manager) environment(pkg *api.Package) *api.Environment {
	return m.config.Mirror.Environment(pkg.Metadata.Namespace, pkg.Spec.Environment)
}

// startTurns serves the queue in order. A build waits for a running one with the same inputs.
func (m *manager) startTurns(ctx context.Context, turns *sync.WaitGroup) {
	m.mu.Lock()
	defer m.mu.Unlock()
	inFlight := map[string]bool{}
	for _, b := range m.builds {
		inFlight[b.inputs] = true
	}
	for _, b := range slices.SortedFunc(maps.Values(m.builds), func(a, b *build) int { return cmp.Compare(a.place, b.place) }) {
		pkg := m.config.Mirror.Package(b.key.Namespace, b.key.Name)
		if b.cancel != nil || time.Now().Before(b.notBefore) || pkg == nil || pkg.Status.BuildID != b.id {
			continue
		}
		env := m.environment(pkg)
		if env == nil {
			continue
		}
		host := hostOf(env, m.config.Platform)
		t := &turn{manager: m, began: time.Now(), build: b, pkg: pkg, env: env, digest: release.BuildInputs(pkg, env, host)}
		mayShare := !pkg.Status.ForceBuild && !b.mustRun && env.Spec.Builder != nil
		switch {
		case release.BuildOutdated(pkg, env, host):
			m.start(ctx, turns, b, &m.statusTurns, maxStatusTurns, t.askAgain)
		case !needsBuild(pkg), mayShare && inFlight[t.digest]:
		case mayShare && len(m.built[t.digest]) > 0:
			original := newest(m.built[t.digest])
			m.start(ctx, turns, b, &m.statusTurns, maxStatusTurns, func(ctx context.Context) { t.reuse(ctx, original) })
		case m.start(ctx, turns, b, &m.running, m.config.Settings.Concurrency, t.run):
			b.inputs, inFlight[t.digest] = t.digest, true
		}
	}
}

func newest(packages map[api.Key]*api.Package) *api.Package {
	return slices.MaxFunc(slices.Collect(maps.Values(packages)), func(a, b *api.Package) int {
		return cmp.Compare(a.Metadata.ResourceVersion, b.Metadata.ResourceVersion)
	})
}

// start gives a build a turn, if count is below limit.
func (m *manager) start(ctx context.Context, turns *sync.WaitGroup, b *build, count *int, limit int, work func(context.Context)) bool {
	if *count >= limit {
		return false
	}
	*count++
	turnCtx, cancel := context.WithCancel(ctx)
	b.cancel = cancel
	turns.Go(func() {
		defer cancel()
		work(turnCtx)
		m.catchUp(ctx) // or the next turn would act on the status from before this one
		m.mu.Lock()
		defer m.mu.Unlock()
		*count--
		b.cancel, b.inputs = nil, ""
		blocking.Wake(m.wake)
	})
	return true
}

func (m *manager) catchUp(ctx context.Context) bool {
	return blocking.Retry(ctx, m.config.Logger, "reading the store", func(ctx context.Context) error {
		_, err := m.config.Mirror.CatchUp(ctx)
		return err
	})
}
