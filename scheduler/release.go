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

// targetVersion returns the version that a function's spec and package describe,
// or nil if it is yet to be made. A spec that returns to what is live needs no new one.
func targetVersion(fn *api.Function, pkg *api.Package) *api.FunctionVersion {
	if !settled(pkg) {
		return nil
	}
	for _, def := range []*api.FunctionVersion{fn.Status.Version(0), fn.Status.Newest()} {
		if def != nil && def.Artifact == pkg.Status.Artifact && def.Environment == pkg.Spec.Environment && sameSpec(def.Spec, fn.Spec) {
			return def
		}
	}
	return nil
}

func sameSpec(a, b api.FunctionSpec) bool {
	sameEnv := maps.Equal(a.Env, b.Env) // empty and nil are alike
	a.Env, b.Env = nil, nil
	return sameEnv && reflect.DeepEqual(a, b)
}

func promotable(status *api.FunctionStatus, target *api.FunctionVersion) bool {
	return target != nil && target.Number != status.Live && (status.Live == 0 || target.State == api.VersionLoaded)
}

// releaseDue reports whether release has work to do even without outcomes.
func releaseDue(fn *api.Function, pkg *api.Package) bool {
	target := targetVersion(fn, pkg)
	return target == nil && settled(pkg) || promotable(&fn.Status, target)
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
	if target == nil && settled(pkg) {
		number := 1
		if newest := status.Newest(); newest != nil {
			number = newest.Number + 1
		}
		status.Versions = append(status.Versions, api.FunctionVersion{
			Number:          number,
			Spec:            fn.Spec,
			Environment:     pkg.Spec.Environment,
			Artifact:        pkg.Status.Artifact,
			ResourceVersion: fn.Metadata.ResourceVersion,
			CreatedAt:       now.UTC(),
			State:           api.VersionUntried,
		})
		target, changed = status.Newest(), true
	}
	if promotable(status, target) {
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
