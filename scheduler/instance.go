package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/release"
	"github.com/bivyfn/bivy/internal/secrets"
	"github.com/bivyfn/bivy/internal/workerapi"
)

const (
	// workerSlack is added to a deadline that the worker enforces, so that its verdict comes first.
	workerSlack = 30 * time.Second
	// steadyAfter is how long an instance must have run for its crash not to count as one in a row.
	steadyAfter = 30 * time.Second
)

type instance struct {
	id         string
	version    *version
	allocation *allocation
	phase      workerapi.Phase
	// inherited marks one that another leader started, so that no Load of ours will report on it.
	inherited bool
	// doomed marks one that stops as soon as the scheduler may stop things.
	doomed    bool
	startedAt time.Time
	readyAt   time.Time
	// idleSince is zero while it has connections, as of the worker's latest report.
	idleSince time.Time
	memory    int64
	// secrets is what it was loaded with, and oldSecrets is set once a value has changed.
	secrets    secrets.Set
	oldSecrets bool
}

// outdated reports whether the instance is to be replaced, once its successor is ready.
func (i *instance) outdated() bool {
	return i.oldSecrets || i.allocation.outdated() || i.allocation.silent
}

func (i *instance) entry() discovery.Instance {
	a := i.allocation
	return discovery.Instance{
		ID: i.id, Version: i.version.id, Environment: a.pool.key.Name,
		AllocationID: a.worker.AllocationID, Address: a.worker.Address, Custom: a.custom, TLS: a.tls && !a.plainCalls,
	}
}

func (s *Scheduler) addInstance(id string, v *version, a *allocation, startedAt time.Time) *instance {
	inst := &instance{id: id, version: v, allocation: a, phase: workerapi.Loading, startedAt: startedAt}
	s.instances[id], a.instances[id] = inst, inst
	at, _ := slices.BinarySearchFunc(v.instances, id, func(other *instance, id string) int { return strings.Compare(other.id, id) })
	v.instances = slices.Insert(v.instances, at, inst)
	a.unmeasured++
	return inst
}

// removeInstance forgets an instance that has ended.
func (s *Scheduler) removeInstance(inst *instance, now time.Time) {
	if s.instances[inst.id] != inst {
		return
	}
	v, a := inst.version, inst.allocation
	if inst.phase == workerapi.Ready {
		s.publisher.Remove(inst.id)
	}
	delete(s.instances, inst.id)
	delete(a.instances, inst.id)
	v.instances = slices.DeleteFunc(v.instances, func(other *instance) bool { return other == inst })
	if inst.memory == 0 {
		a.unmeasured--
	}
	a.lastRemoval = now
	s.reconcileVersion(v, now)
	v.changed.fire()
}

// startLoad specializes an allocation. This is the cold path: it asks nobody but the worker.
func (s *Scheduler) startLoad(v *version, a *allocation, now time.Time) {
	// A version 7 UUID starts with the time, and grows within a process.
	inst := s.addInstance(uuid.Must(uuid.NewV7()).String(), v, a, now)
	a.spent = a.pool.exclusive()
	a.pool.loading++
	def, worker := v.def, a.worker
	load := workerapi.Load{
		ID: inst.id, Version: v.id, ResourceVersion: def.ResourceVersion,
		Entrypoint: def.Spec.Entrypoint, Env: def.Spec.Env,
		Concurrency: def.Spec.Scaling.Concurrency, Timeout: time.Duration(def.Spec.LoadTimeout), CallTimeout: time.Duration(def.Spec.Timeout),
	}
	s.spawn(func(term context.Context) {
		defer s.locked(func() { a.pool.loading-- })
		ctx, cancel := context.WithTimeout(term, load.Timeout+workerSlack)
		defer cancel()
		var err error
		if load.Archive, err = s.config.Archives.Locate(ctx, def.Artifact); err != nil {
			err = api.Errorf(api.ErrorUnavailable, "reading archive %s: %s", def.Artifact, api.AsError(err).Message)
		} else {
			err = s.addSecrets(ctx, inst, def, &load)
		}
		if err != nil {
			s.locked(func() {
				a.spent = false // the worker never heard of it
				s.loadFailed(inst, err, time.Now())
			})
			return
		}
		located := time.Now()
		defer context.AfterFunc(a.ctx, cancel)()
		state, err := worker.Load(ctx, load)
		answered := time.Now()
		if term.Err() == nil {
			s.locked(func() { s.loadEnded(inst, err, time.Now()) })
		}
		if err == nil {
			s.log.Debug("instance loaded", "namespace", v.id.Namespace, "function", v.id.Function, "locate", located.Sub(now),
				"control", answered.Sub(located)-state.Unpacking-state.Loading, "unpack", state.Unpacking, "load", state.Loading)
		}
	})
}

func (s *Scheduler) loadEnded(inst *instance, err error, now time.Time) {
	switch {
	case s.instances[inst.id] != inst: // it went with its allocation
	case err == nil:
		s.becameReady(inst, now)
	case codeAtFault(err):
		s.loadFailed(inst, api.Errorf(api.ErrorLoadFailed, "%s", release.Shorten(s.redact(inst, api.AsError(err).Message))), now)
	default:
		inst.allocation.suspect = true // so that the next try goes elsewhere
		s.loadFailed(inst, api.Errorf(api.ErrorUnavailable, "loading into allocation %.8s: %s", inst.allocation.worker.AllocationID, s.redact(inst, api.AsError(err).Message)), now)
	}
}

func codeAtFault(err error) bool {
	switch api.AsError(err).Code {
	case api.ErrorLoadFailed, api.ErrorChecksumFail, api.ErrorSizeLimitExceeded, api.ErrorInvalidArgument:
		return true
	}
	return false
}

func (s *Scheduler) becameReady(inst *instance, now time.Time) {
	v := inst.version
	inst.phase, inst.readyAt = workerapi.Ready, now
	v.loaded, v.failure, v.failures, v.retryAt = true, nil, 0, time.Time{}
	s.publisher.Add(inst.entry())
	s.recordOutcome(v, release.Outcome{State: api.VersionLoaded})
	s.compareSecrets(v)
	if !inst.inherited && !inst.outdated() {
		v.retireOutdated()
	}
	s.reconcileVersion(v, now)
	v.changed.fire()
}

func (s *Scheduler) loadFailed(inst *instance, err error, now time.Time) {
	if s.instances[inst.id] != inst {
		return
	}
	v, message := inst.version, api.AsError(err).Message
	v.failure, v.failedAt = err, now
	v.failures++
	if api.HasCode(err, api.ErrorLoadFailed) {
		v.retryAt = now.Add(retryDelay(time.Second, v.failures))
		if v.count(workerapi.Ready) == 0 {
			s.recordOutcome(v, release.Outcome{State: api.VersionFailed, Message: message})
		}
		v.trial = false
		// The message is the function's own output, so it stays out of Bivy's log.
		s.log.Warn("code failed to load", "namespace", v.id.Namespace, "function", v.id.Function, "version", v.id.Number)
	} else {
		// One dead node can take a few pooled allocations with it, so the first tries follow at once.
		v.retryAt = now.Add(retryDelay(250*time.Millisecond, v.failures-3))
		s.log.Warn("load failed; trying elsewhere", "namespace", v.id.Namespace, "function", v.id.Function, "error", message)
	}
	s.noteError(v, fmt.Sprintf("version %d did not load: %s", v.id.Number, message), now)
	s.removeInstance(inst, now)
	s.reconcilePool(inst.allocation.pool, now)
}

// instanceLost takes in an instance that ended unasked.
func (s *Scheduler) instanceLost(inst *instance, cause string, now time.Time) {
	v, cause := inst.version, s.redact(inst, cause)
	switch {
	case inst.phase == workerapi.Loading && !inst.inherited:
		s.loadFailed(inst, api.Errorf(api.ErrorUnavailable, "%s", cause), now)
		return
	case inst.phase == workerapi.Ready:
		if now.Sub(inst.readyAt) > steadyAfter {
			v.crashes = 0
		}
		v.restartAt = now.Add(retryDelay(time.Second, v.crashes))
		v.crashes++
		s.log.Warn("instance ended unasked", "namespace", v.id.Namespace, "function", v.id.Function, "instance", inst.id)
		s.noteError(v, fmt.Sprintf("an instance of version %d ended: %s", v.id.Number, cause), now)
	}
	s.removeInstance(inst, now)
}

// drain unroutes an instance, lets its calls finish, and stops it.
func (s *Scheduler) drain(inst *instance) {
	s.publisher.Remove(inst.id)
	inst.phase = workerapi.Draining
	deadline := time.Minute
	if def := inst.version.def; def != nil {
		deadline = time.Duration(def.Spec.Timeout)
	}
	a, worker := inst.allocation, inst.allocation.worker
	s.spawn(func(context.Context) {
		// If the worker is dead, dropping its allocation ends this and removes the instance.
		stopped := s.retry(a.ctx, "stopping an instance", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, deadline+workerSlack)
			defer cancel()
			return worker.Unload(ctx, inst.id, deadline)
		})
		if stopped {
			s.locked(func() {
				now := time.Now()
				s.removeInstance(inst, now)
				s.reconcilePool(a.pool, now)
			})
		}
	})
}

// ReportStuck replaces an instance that let a call run past its timeout. An unknown one is no error.
func (s *Scheduler) ReportStuck(ctx context.Context, instanceID string) error {
	if err := s.awaitAdoption(ctx, answerWithin); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if inst := s.instances[instanceID]; inst != nil && inst.phase == workerapi.Ready && !inst.doomed {
		now := time.Now()
		s.noteStuck(inst, now)
		s.reconcileVersion(inst.version, now)
	}
	return nil
}

// noteStuck asks for a replacement, whether or not calls wait. The caller reconciles the version.
func (s *Scheduler) noteStuck(inst *instance, now time.Time) {
	if v := inst.version; inst.phase == workerapi.Ready && !inst.doomed {
		inst.doomed, v.trial = true, true
		s.noteError(v, fmt.Sprintf("an instance of version %d was replaced, because a call ran past its timeout", v.id.Number), now)
	}
}
