package command

import (
	"fmt"
	"slices"

	"github.com/bivyfn/bivy/api"
)

// step takes one object from what the server has to what is wanted.
// Before is nil for a creation, and after for a deletion.
type step struct {
	before, after api.Object
	// implied marks the deletion of a private package, which the server does
	// by itself when the function lets go of it.
	implied bool
}

func (s step) action() api.Action {
	switch {
	case s.before == nil:
		return api.ActionCreate
	case s.after == nil:
		return api.ActionDelete
	}
	return api.ActionUpdate
}

func (s step) key() api.Key {
	if s.after == nil {
		return api.KeyOf(s.before)
	}
	return api.KeyOf(s.after)
}

// formerProject names the other project that the step takes the object from, or is empty.
func (s step) formerProject(project string) string {
	if s.before == nil || s.before.Meta().Project == project {
		return ""
	}
	return s.before.Meta().Project
}

// change is the write, which holds only while the object is as it was read.
func (s step) change() api.Change {
	o := s.after
	if o == nil {
		o = s.before.Kind().New()
		*o.Meta() = *s.before.Meta()
	} else if s.before != nil {
		o.Meta().ResourceVersion = s.before.Meta().ResourceVersion
	}
	return api.Change{Action: s.action(), Object: o}
}

// changeset is a list of steps, in an order that keeps every reference valid.
// Each inner list is best written at once.
type changeset [][]step

// newChangeset plans to store wanted and to delete unwanted, given the objects that are there.
func newChangeset(wanted, unwanted []api.Object, current map[api.Key]api.Object) changeset {
	writes, deletions := map[api.Kind][]step{}, map[api.Kind][]step{}
	for _, o := range wanted {
		if before := current[api.KeyOf(o)]; before == nil || len(diff(before, o)) > 0 {
			writes[o.Kind()] = append(writes[o.Kind()], step{before: before, after: o})
		}
	}
	for _, o := range unwanted {
		deletions[o.Kind()] = append(deletions[o.Kind()], step{before: o})
	}
	markImplied(deletions[api.KindPackage], slices.Concat(writes[api.KindFunction], deletions[api.KindFunction]))

	var set changeset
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

func markImplied(packages, functions []step) {
	released := map[string]bool{}
	for _, s := range functions {
		if f, ok := s.before.(*api.Function); ok {
			released[f.Spec.Package] = true
		}
	}
	for i, s := range packages {
		p := s.before.(*api.Package)
		packages[i].implied = p.Spec.Private && released[p.Metadata.Name]
	}
}

// groupByPackage keeps a package with its functions, so that no version is
// made of new code and old settings.
func groupByPackage(packages, functions []step) changeset {
	set := slices.Collect(slices.Chunk(packages, 1))
	position := map[string]int{}
	for i, s := range packages {
		position[s.key().Name] = i
	}
	for _, s := range functions {
		if i, ok := position[s.after.(*api.Function).Spec.Package]; ok {
			set[i] = append(set[i], s)
		} else {
			set = append(set, []step{s})
		}
	}
	return set
}

// groupRoutes puts each route right after those whose place it takes, so that
// the path is neither claimed twice nor left unserved.
func groupRoutes(steps []step) changeset {
	holders := map[string][]int{}
	for i, s := range steps {
		if r, ok := s.before.(*api.Route); ok {
			holders[r.Spec.Pattern()] = append(holders[r.Spec.Pattern()], i)
		}
	}
	placed := make([]bool, len(steps))
	var place func(group []step, i int) []step
	place = func(group []step, i int) []step {
		if placed[i] {
			return group
		}
		placed[i] = true
		if r, ok := steps[i].after.(*api.Route); ok {
			for _, holder := range holders[r.Spec.Pattern()] {
				group = place(group, holder)
			}
		}
		return append(group, steps[i])
	}
	var set changeset
	for i := range steps {
		if group := place(nil, i); len(group) > 0 {
			set = append(set, group)
		}
	}
	return set
}

// splitEnvironmentDeletions takes them off the end of the set.
func (c changeset) splitEnvironmentDeletions() (rest, deletions changeset) {
	at := slices.IndexFunc(c, func(group []step) bool { return group[0].after == nil && group[0].key().Kind == api.KindEnvironment })
	if at < 0 {
		return c, nil
	}
	return c[:at], c[at:]
}

func (c changeset) steps() []step { return slices.Concat(c...) }

// changes lists the writes to send.
func (c changeset) changes() []api.Change {
	var changes []api.Change
	for _, s := range c.steps() {
		if !s.implied {
			changes = append(changes, s.change())
		}
	}
	return changes
}

// batches cuts the set into atomic writes. It divides a group only when that is too long for one.
func (c changeset) batches() []changeset {
	var batches []changeset
	room := 0
	for _, group := range c {
		for part := range slices.Chunk(group, api.MaxBatch) {
			if len(part) > room {
				batches, room = append(batches, nil), api.MaxBatch
			}
			batches[len(batches)-1] = append(batches[len(batches)-1], part)
			room -= len(part)
		}
	}
	return batches
}

// halves divides a set of two steps or more, between groups if it has several.
func (c changeset) halves() (first, second changeset) {
	if len(c) > 1 {
		return c[:len(c)/2], c[len(c)/2:]
	}
	middle := len(c[0]) / 2
	return changeset{c[0][:middle]}, changeset{c[0][middle:]}
}

// summary counts the steps, with the given words for the three actions.
func (c changeset) summary(create, update, remove string) string {
	count := map[api.Action]int{}
	for _, s := range c.steps() {
		count[s.action()]++
	}
	return fmt.Sprintf("%d %s, %d %s, %d %s",
		count[api.ActionCreate], create, count[api.ActionUpdate], update, count[api.ActionDelete], remove)
}
