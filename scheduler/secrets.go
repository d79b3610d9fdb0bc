package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/secrets"
	"github.com/bivyfn/bivy/internal/workerapi"
)

// secretUse is a Nomad variable that is kept in memory, so that no cold call waits for it.
type secretUse struct {
	functions map[api.Key]bool
	release   func()
}

// followSecrets rolls instances when their secrets change, until stop is called. It takes the mutex itself.
func (s *Scheduler) followSecrets() (stop func()) {
	cancel := s.config.Secrets.Subscribe(func(changed secrets.Variable) {
		s.locked(func() { s.secretChanged(changed, time.Now()) })
	})
	return func() {
		cancel()
		s.locked(func() {
			for _, use := range s.secretUses {
				use.release()
			}
		})
	}
}

// variablesOf lists the variables that a function's spec and versions name, each with a reference to it.
func variablesOf(fn *api.Function) map[secrets.Variable]api.SecretRef {
	if fn == nil {
		return nil
	}
	found := map[secrets.Variable]api.SecretRef{}
	add := func(spec *api.FunctionSpec) {
		for _, ref := range spec.Secrets {
			found[secrets.Variable{Namespace: fn.Metadata.Namespace, Path: ref.Path()}] = ref
		}
	}
	add(&fn.Spec)
	for i := range fn.Status.Versions {
		add(&fn.Status.Versions[i].Spec)
	}
	return found
}

// holdSecrets takes in a change to a function. Either side may be nil.
func (s *Scheduler) holdSecrets(key api.Key, before, after *api.Function) {
	wanted := variablesOf(after)
	for variable, ref := range wanted {
		if s.secretUses[variable] == nil {
			s.secretUses[variable] = &secretUse{map[api.Key]bool{}, s.config.Secrets.Hold(variable.Namespace, ref)}
		}
		s.secretUses[variable].functions[key] = true
	}
	for variable := range variablesOf(before) {
		if _, kept := wanted[variable]; kept {
			continue
		}
		use := s.secretUses[variable]
		if delete(use.functions, key); len(use.functions) == 0 {
			use.release()
			delete(s.secretUses, variable)
		}
	}
}

func (s *Scheduler) secretChanged(variable secrets.Variable, now time.Time) {
	use := s.secretUses[variable]
	if use == nil {
		return
	}
	for key := range use.functions {
		f := s.functions[key]
		for i, def := range f.Status.Versions {
			v := s.versions[f.versionID(def.Number)]
			if v == nil || len(def.Spec.Secrets) == 0 {
				continue
			}
			if _, err := s.knownSecrets(key.Namespace, &f.Status.Versions[i]); err == nil {
				v.retryAt = time.Time{} // the old value may be why it did not load
			} else if !api.HasCode(err, api.ErrorUnavailable) && s.routed(f, def.Number) {
				s.noteError(v, fmt.Sprintf("version %d cannot start new instances: %s", def.Number, api.AsError(err).Message), now)
			}
			s.reconcileVersion(v, now)
		}
	}
}

func (s *Scheduler) knownSecrets(namespace string, def *api.FunctionVersion) (secrets.Set, error) {
	return secrets.Resolve(def.Spec.Secrets, func(ref api.SecretRef) (secrets.Value, error) {
		return s.config.Secrets.Cached(namespace, ref)
	})
}

// compareSecrets marks the ready instances whose secrets have changed. While a
// secret is missing or unread, none can be replaced, so none is marked.
func (s *Scheduler) compareSecrets(v *version) {
	if v.def == nil || len(v.def.Spec.Secrets) == 0 || len(v.instances) == 0 {
		return
	}
	current, err := s.knownSecrets(v.id.Namespace, v.def)
	for _, inst := range v.instances {
		if inst.phase != workerapi.Ready {
			continue
		}
		// An inherited instance is known only by its revision.
		if err == nil && inst.secrets.Values == nil && inst.secrets.Revision == current.Revision {
			inst.secrets = current
		}
		inst.oldSecrets = err == nil && !maps.Equal(inst.secrets.Values, current.Values)
	}
}

// addSecrets puts a version's secrets into its load. It waits for Nomad only about one that is unread or missing.
func (s *Scheduler) addSecrets(ctx context.Context, inst *instance, def *api.FunctionVersion, load *workerapi.Load) error {
	if len(def.Spec.Secrets) == 0 {
		return nil
	}
	namespace := load.Version.Namespace
	set, err := s.knownSecrets(namespace, def)
	if err != nil {
		set, err = secrets.Resolve(def.Spec.Secrets, s.config.Secrets.Latest(ctx, namespace))
	}
	switch {
	case api.HasCode(err, api.ErrorUnavailable):
		return err
	case err != nil:
		return api.Errorf(api.ErrorLoadFailed, "%s", api.AsError(err).Message)
	}
	s.locked(func() { inst.secrets = set })
	load.Env = maps.Clone(set.Values)
	maps.Copy(load.Env, def.Spec.Env)
	load.Secrets, load.SecretsRevision = slices.Sorted(maps.Keys(set.Values)), set.Revision
	return nil
}

// checkSecrets tells a deployer of a missing secret, even while instances still run on its last value.
func (s *Scheduler) checkSecrets(ctx context.Context, function api.Key) error {
	fn := s.config.Mirror.Function(function.Namespace, function.Name)
	if fn == nil {
		return nil
	}
	_, err := secrets.Resolve(fn.Spec.Secrets, s.config.Secrets.Latest(ctx, function.Namespace))
	return err
}

// redact hides an instance's secrets in what its worker says about it.
func (s *Scheduler) redact(inst *instance, message string) string {
	set := inst.secrets
	if v := inst.version; set.Values == nil && v.def != nil {
		set, _ = s.knownSecrets(v.id.Namespace, v.def) // without them, there is still the worker's own redaction
	}
	return set.Redact(message)
}
