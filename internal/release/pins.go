package release

import (
	"slices"

	"github.com/bivyfn/bivy/api"
)

// Pins lists the versions of a function that an object names. Only a trigger names any.
func Pins(user api.Object, function string) (numbers []int) {
	trigger, ok := user.(api.Trigger)
	if !ok {
		return nil
	}
	for _, share := range trigger.Target().Shares() {
		if share.Name == function && share.Version != 0 {
			numbers = append(numbers, share.Version)
		}
	}
	return numbers
}

// MovePins gives the live version, after a rollback, the calls of the one that it replaced and of all later ones.
// It lists those that had any.
func MovePins(target api.FunctionReference, fn *api.Function) (moved api.FunctionReference, from []int) {
	live := fn.Status.Live
	for _, share := range target.Shares() {
		if share.Weight == 0 {
			continue
		}
		if v := share.Version; share.Name == fn.Metadata.Name && (v > live || v != 0 && v != live && v == fn.Status.Previous) {
			from, share.Version = append(from, v), live
		}
		same := func(s api.FunctionShare) bool { return s.Name == share.Name && s.Version == share.Version }
		if i := slices.IndexFunc(moved.Split, same); i >= 0 {
			moved.Split[i].Weight += share.Weight
		} else {
			moved.Split = append(moved.Split, share)
		}
	}
	if len(moved.Split) == 1 {
		moved = api.FunctionReference{Name: moved.Split[0].Name, Version: moved.Split[0].Version}
	}
	return moved, from
}
