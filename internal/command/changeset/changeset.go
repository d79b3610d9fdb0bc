// Package changeset works out the steps from stored objects to wanted ones, and cuts them into atomic writes.
package changeset

import (
	"fmt"
	"slices"

	"github.com/bivyfn/bivy/api"
)

// Step takes one object from what the server has to what is wanted.
// Before is nil for a creation, and After for a deletion.
type Step struct {
	Before, After api.Object
	// implied marks the deletion of a private package, which the server does
	// by itself when the function lets go of it.
	implied bool
}

// Action says whether the step creates, updates or deletes.
func (s Step) Action() api.Action {
	switch {
	case s.Before == nil:
		return api.ActionCreate
	case s.After == nil:
		return api.ActionDelete
	}
	return api.ActionUpdate
}

// Key addresses the object.
func (s Step) Key() api.Key {
	if s.After == nil {
		return api.KeyOf(s.Before)
	}
	return api.KeyOf(s.After)
}

// FormerProject names the other project that the step takes the object from, or is empty.
func (s Step) FormerProject(project string) string {
	if s.Before == nil || s.Before.Meta().Project == project {
		return ""
	}
	return s.Before.Meta().Project
}

// change is the write, which holds only while the object is as it was read.
func (s Step) change() api.Change {
	o := s.After
	if o == nil {
		o = s.Before.Kind().New()
		*o.Meta() = *s.Before.Meta()
	} else if s.Before != nil {
		o.Meta().ResourceVersion = s.Before.Meta().ResourceVersion
	}
	return api.Change{Action: s.Action(), Object: o}
}

// Set is a list of steps, in an order that keeps every reference valid.
// Each inner list is best written at once.
type Set [][]Step

// New plans to store wanted and to delete unwanted, given the objects that are there.
func New(wanted, unwanted []api.Object, current map[api.Key]api.Object) Set {
	writes, deletions := map[api.Kind][]Step{}, map[api.Kind][]Step{}
	for _, o := range wanted {
		if before := current[api.KeyOf(o)]; before == nil || len(Diff(before, o)) > 0 {
			writes[o.Kind()] = append(writes[o.Kind()], Step{Before: before, After: o})
		}
	}
	for _, o := range unwanted {
		deletions[o.Kind()] = append(deletions[o.Kind()], Step{Before: o})
	}
	markImplied(deletions[api.KindPackage], slices.Concat(writes[api.KindFunction], deletions[api.KindFunction]))

	var set Set
	for _, kind := range api.Kinds() {
		switch kind {
		case api.KindPackage:
			set = append(set, groupByPackage(writes[kind], writes[api.KindFunction])...)
		case api.KindFunction: // They went with their packages.
		case api.KindRoute:
			set = append(set, groupRoutes(slices.Concat(writes[kind], deletions[kind]))...)
			delete(deletions, kind)
		default:
			set = slices.AppendSeq(set, slices.Chunk(writes[kind], 1))
		}
	}
	for _, kind := range slices.Backward(api.Kinds()) {
		set = slices.AppendSeq(set, slices.Chunk(deletions[kind], 1))
	}
	return set
}

func markImplied(packages, functions []Step) {
	released := map[string]bool{}
	for _, s := range functions {
		if f, ok := s.Before.(*api.Function); ok {
			released[f.Spec.Package] = true
		}
	}
	for i, s := range packages {
		p := s.Before.(*api.Package)
		packages[i].implied = p.Spec.Private && released[p.Metadata.Name]
	}
}

// groupByPackage keeps a package with its functions, so that no version is
// made of new code and old settings.
func groupByPackage(packages, functions []Step) Set {
	set := slices.Collect(slices.Chunk(packages, 1))
	position := map[string]int{}
	for i, s := range packages {
		position[s.Key().Name] = i
	}
	for _, s := range functions {
		if i, ok := position[s.After.(*api.Function).Spec.Package]; ok {
			set[i] = append(set[i], s)
		} else {
			set = append(set, []Step{s})
		}
	}
	return set
}

// groupRoutes puts each route right after those whose place it takes, so that
// the path is neither claimed twice nor left unserved.
func groupRoutes(steps []Step) Set {
	holders := map[string][]int{}
	for i, s := range steps {
		if r, ok := s.Before.(*api.Route); ok {
			holders[r.Spec.Pattern()] = append(holders[r.Spec.Pattern()], i)
		}
	}
	placed := make([]bool, len(steps))
	var place func(group []Step, i int) []Step
	place = func(group []Step, i int) []Step {
		if placed[i] {
			return group
		}
		placed[i] = true
		if r, ok := steps[i].After.(*api.Route); ok {
			for _, holder := range holders[r.Spec.Pattern()] {
				group = place(group, holder)
			}
		}
		return append(group, steps[i])
	}
	var set Set
	for i := range steps {
		if group := place(nil, i); len(group) > 0 {
			set = append(set, group)
		}
	}
	return set
}

// SplitEnvironmentDeletions takes them off the end of the set.
func (c Set) SplitEnvironmentDeletions() (rest, deletions Set) {
	at := slices.IndexFunc(c, func(group []Step) bool { return group[0].After == nil && group[0].Key().Kind == api.KindEnvironment })
	if at < 0 {
		return c, nil
	}
	return c[:at], c[at:]
}

// Steps lists the steps in order.
func (c Set) Steps() []Step { return slices.Concat(c...) }

// Changes lists the writes to send.
func (c Set) Changes() []api.Change {
	var changes []api.Change
	for _, s := range c.Steps() {
		if !s.implied {
			changes = append(changes, s.change())
		}
	}
	return changes
}

// Summary counts the steps, with the given words for the three actions.
func (c Set) Summary(create, update, remove string) string {
	count := map[api.Action]int{}
	for _, s := range c.Steps() {
		count[s.Action()]++
	}
	return fmt.Sprintf("%d %s, %d %s, %d %s",
		count[api.ActionCreate], create, count[api.ActionUpdate], update, count[api.ActionDelete], remove)
}

// Stored tells an object that was written from a built-in one.
func Stored(o api.Object) bool { return o.Meta().ResourceVersion != 0 }
