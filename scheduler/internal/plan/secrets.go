package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/secrets"
)

// secretRefs lists, in order, what a function's spec and versions refer to.
func secretRefs(fn *api.Function) (refs []api.SecretRef) {
	if fn == nil {
		return nil
	}
	refs = slices.AppendSeq(refs, maps.Values(fn.Spec.Secrets))
	for i := range fn.Status.Versions {
		refs = slices.AppendSeq(refs, maps.Values(fn.Status.Versions[i].Spec.Secrets))
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}

// holdVariables keeps a function's variables in memory, so that no cold call waits for one. Either side may be nil.
func (c *Core) holdVariables(key api.Key, before, after *api.Function) {
	kept := map[string]bool{}
	for _, ref := range secretRefs(after) {
		variable := secrets.Variable{Namespace: key.Namespace, Path: ref.Path()}
		if kept[variable.Path] = true; c.variableUsers.add(variable, key) {
			c.emit(HoldVariable{variable, ref})
		}
	}
	for _, ref := range secretRefs(before) {
		variable := secrets.Variable{Namespace: key.Namespace, Path: ref.Path()}
		if !kept[variable.Path] && c.variableUsers.remove(variable, key) {
			delete(c.variables, variable)
			c.emit(DropVariable{variable})
		}
	}
}

func (e VariableRead) apply(c *Core) {
	for _, key := range c.variableUsers[e.Variable].sorted() {
		c.variables[e.Variable] = e.Snapshot
		f := c.functions[key]
		for _, v := range c.versionsOf(f) {
			if len(v.def.Spec.Secrets) == 0 {
				continue
			}
			if _, err := c.knownSecrets(v); err == nil {
				v.retryAt = time.Time{} // the old value may be why it did not load
			} else if !api.HasCode(err, api.ErrorUnavailable) && c.routed(f, v.id.Number) {
				c.noteError(v.id, fmt.Sprintf("version %d cannot start new instances: %s", v.id.Number, api.AsError(err).Message))
			}
			v.task.touch()
		}
	}
}

// knownSecrets returns the zero Set for a version that has none.
func (c *Core) knownSecrets(v *version) (secrets.Set, error) {
	if v.def == nil || len(v.def.Spec.Secrets) == 0 {
		return secrets.Set{}, nil
	}
	namespace := v.id.Namespace
	return secrets.Resolve(v.def.Spec.Secrets, func(ref api.SecretRef) (secrets.Value, error) {
		return c.variables[secrets.Variable{Namespace: namespace, Path: ref.Path()}].Value(namespace, ref)
	})
}

// compareSecrets marks the serving instances whose secrets have changed. While a
// secret is missing or unread, none can be replaced, so none is marked.
func (c *Core) compareSecrets(v *version) {
	if v.def == nil || len(v.def.Spec.Secrets) == 0 || len(v.instances) == 0 {
		return
	}
	current, err := c.knownSecrets(v)
	for _, inst := range v.instances {
		if !inst.serving() {
			continue
		}
		// An instance that another leader loaded is known only by its revision.
		if err == nil && inst.secrets.Values == nil && inst.secrets.Revision == current.Revision {
			inst.secrets = current
		}
		inst.oldSecrets = err == nil && !maps.Equal(inst.secrets.Values, current.Values)
	}
}

// redact hides an instance's secrets in what its worker says about it.
func (c *Core) redact(inst *instance, message string) string {
	set := inst.secrets
	if set.Values == nil {
		set, _ = c.knownSecrets(inst.version) // without them, there is still the worker's own redaction
	}
	return set.Redact(message)
}
