package release

import (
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

// Outcome is the result of loading a version.
type Outcome struct {
	State   api.VersionState
	Message string
}

// RecordedIn reports whether a version already says what the outcome does.
func (o Outcome) RecordedIn(def *api.FunctionVersion) bool {
	return def.State == o.State && def.Error == o.Message
}

// promotable asks for a load that has just succeeded: what loaded once may not load today.
func promotable(status *api.FunctionStatus, target *api.FunctionVersion, outcomes map[int]Outcome) bool {
	return target != nil && target.Number != status.Live && (status.Live == 0 || outcomes[target.Number].State == api.VersionLoaded)
}

// Due reports whether Advance has work to do even without outcomes.
func Due(fn *api.Function, pkg *api.Package) bool {
	target := Target(fn, pkg)
	return target == nil && Wanted(fn, pkg) != nil || promotable(&fn.Status, target, nil)
}

// Advance records outcomes, makes the version that the spec calls for, and puts
// it live if it may. It reports whether it changed fn.Status.
func Advance(fn *api.Function, pkg *api.Package, outcomes map[int]Outcome, now time.Time) (changed bool) {
	status := &fn.Status
	for number, result := range outcomes {
		if def := status.Version(number); def != nil && !result.RecordedIn(def) {
			def.State, def.Error, changed = result.State, result.Message, true
		}
	}
	target := Target(fn, pkg)
	if next := Wanted(fn, pkg); target == nil && next != nil {
		next.Number = 1
		if newest := status.Newest(); newest != nil {
			next.Number = newest.Number + 1
		}
		next.ResourceVersion, next.CreatedAt, next.State = fn.Metadata.ResourceVersion, now.UTC(), api.VersionUntried
		status.Versions = append(status.Versions, *next)
		target, changed = status.Newest(), true
	}
	if promotable(status, target, outcomes) {
		// Only a first version goes live without having loaded. One that then failed is nothing to return to.
		if live := status.Version(0); live != nil && (status.Previous != 0 || live.State != api.VersionFailed) {
			status.Previous = live.Number
		}
		status.Live, changed = target.Number, true
	}
	return changed
}

// NeedsTrim reports whether Trim might drop a version, and so whether the pins are worth reading.
func NeedsTrim(fn *api.Function) bool { return len(fn.Status.Versions) > keptVersions }

// Trim drops the old versions that nothing refers to.
func Trim(fn *api.Function, pinned map[int]bool) {
	if !NeedsTrim(fn) {
		return
	}
	status := &fn.Status
	oldestKept := status.Versions[len(status.Versions)-keptVersions].Number
	status.Versions = slices.DeleteFunc(status.Versions, func(def api.FunctionVersion) bool {
		n := def.Number
		return n < oldestKept && n != status.Live && n != status.Previous && n != fn.Spec.RolledBackTo && !pinned[n]
	})
}

// Shorten fits an error into a status. It keeps both ends: Node names the cause first, and Python last.
func Shorten(message string) string {
	const gap = "\n[...]\n"
	if len(message) > maxErrorSize {
		half := (maxErrorSize - len(gap)) / 2
		message = message[:half] + gap + message[len(message)-half:]
	}
	return strings.ToValidUTF8(message, "")
}
