package scheduler

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/bivyfn/bivy/api"
)

const (
	// keptVersions is the length of the history, besides the live, previous and pinned versions.
	keptVersions = 10
	// maxErrorSize bounds a recorded error, since a function's history is one Consul value.
	maxErrorSize = 4 << 10
)

// outcome is the result of loading a version.
type outcome struct {
	state   api.VersionState
	message string
}

func settled(pkg *api.Package) bool {
	return pkg != nil && pkg.Status.Ready() && pkg.Status.Artifact != (api.Checksum{})
}

// wanted describes the version that a function's spec calls for, or is nil while its code is not built.
func wanted(fn *api.Function, pkg *api.Package) *api.FunctionVersion {
	if to := fn.Spec.RolledBackTo; to != 0 {
		old := fn.Status.Version(to)
		if old == nil {
			return nil
		}
		spec := fn.Spec
		spec.Package, spec.RolledBackTo = old.Spec.Package, 0
		return &api.FunctionVersion{Spec: spec, Environment: old.Environment, Artifact: old.Artifact}
	}
	if !settled(pkg) {
		return nil
	}
	return &api.FunctionVersion{Spec: fn.Spec, Environment: pkg.Spec.Environment, Artifact: pkg.Status.Artifact}
}

// targetVersion returns the wanted version, or nil if it is yet to be made.
// A spec that returns to what is live needs no new one.
func targetVersion(fn *api.Function, pkg *api.Package) *api.FunctionVersion {
	want := wanted(fn, pkg)
	if want == nil {
		return nil
	}
	for _, def := range []*api.FunctionVersion{fn.Status.Version(fn.Spec.RolledBackTo), fn.Status.Version(0), fn.Status.Newest()} {
		if def != nil && def.Artifact == want.Artifact && def.Environment == want.Environment && sameSpec(def.Spec, want.Spec) {
			return def
		}
	}
	return nil
}

func sameSpec(a, b api.FunctionSpec) bool {
	sameMaps := maps.Equal(a.Env, b.Env) && maps.Equal(a.Secrets, b.Secrets) // empty and nil are alike
	a.Env, b.Env, a.Secrets, b.Secrets = nil, nil, nil, nil
	return sameMaps && reflect.DeepEqual(a, b)
}

// promotable asks for a load that has just succeeded: what loaded once may not load today.
func promotable(status *api.FunctionStatus, target *api.FunctionVersion, outcomes map[int]outcome) bool {
	return target != nil && target.Number != status.Live && (status.Live == 0 || outcomes[target.Number].state == api.VersionLoaded)
}

// releaseDue reports whether release has work to do even without outcomes.
func releaseDue(fn *api.Function, pkg *api.Package) bool {
	target := targetVersion(fn, pkg)
	return target == nil && wanted(fn, pkg) != nil || promotable(&fn.Status, target, nil)
}

// release records outcomes, makes the version that the spec calls for, and puts
// it live if it may. It reports whether it changed fn.Status.
func release(fn *api.Function, pkg *api.Package, outcomes map[int]outcome, now time.Time) (changed bool) {
	status := &fn.Status
	for number, result := range outcomes {
		if def := status.Version(number); def != nil && (outcome{def.State, def.Error}) != result {
			def.State, def.Error, changed = result.state, result.message, true
		}
	}
	target := targetVersion(fn, pkg)
	if next := wanted(fn, pkg); target == nil && next != nil {
		next.Number = 1
		if newest := status.Newest(); newest != nil {
			next.Number = newest.Number + 1
		}
		next.ResourceVersion, next.CreatedAt, next.State = fn.Metadata.ResourceVersion, now.UTC(), api.VersionUntried
		status.Versions = append(status.Versions, *next)
		target, changed = status.Newest(), true
	}
	if promotable(status, target, outcomes) {
		status.Previous, status.Live, changed = status.Live, target.Number, true
	}
	return changed
}

// trimHistory drops the old versions that nothing refers to.
func trimHistory(status *api.FunctionStatus, pinned map[int]bool) {
	if len(status.Versions) <= keptVersions {
		return
	}
	oldestKept := status.Versions[len(status.Versions)-keptVersions].Number
	status.Versions = slices.DeleteFunc(status.Versions, func(def api.FunctionVersion) bool {
		n := def.Number
		return n < oldestKept && n != status.Live && n != status.Previous && !pinned[n]
	})
}

// shorten keeps both ends of a long error: Node names the cause first, and Python last.
func shorten(message string) string {
	const gap = "\n[...]\n"
	if len(message) > maxErrorSize {
		half := (maxErrorSize - len(gap)) / 2
		message = message[:half] + gap + message[len(message)-half:]
	}
	return strings.ToValidUTF8(message, "")
}
