package api

import (
	"reflect"
	"slices"
	"strings"
)

// These two lists are the registry of kinds. An object refers only to kinds before its own.
// A type that lacks one of its rules does not compile here, and one that is not listed cannot be stored.
var (
	baseKinds = []Object{
		&Environment{},
		&Package{},
		&Function{},
		&Route{},
	}
	eventTriggers = []EventTrigger{
		&Timer{},
		&Queue{},
		&Watch{},
	}
)

var kinds, typeOfKind = indexKinds()

func indexKinds() (ordered []Kind, types map[Kind]reflect.Type) {
	all, types := slices.Clone(baseKinds), map[Kind]reflect.Type{}
	for _, trigger := range eventTriggers {
		all = append(all, trigger)
	}
	for _, o := range all {
		ordered, types[o.Kind()] = append(ordered, o.Kind()), reflect.TypeOf(o).Elem()
	}
	return ordered, types
}

// Kind names a type of object.
type Kind string

// Kinds lists every kind. An object refers only to kinds before its own.
func Kinds() []Kind { return slices.Clone(kinds) }

// New returns an empty object of this kind, or nil if the kind is unknown.
func (k Kind) New() Object {
	if t, known := typeOfKind[k]; known {
		return reflect.New(t).Interface().(Object)
	}
	return nil
}

// Plural is the name of the kind's collection in the HTTP API.
func (k Kind) Plural() string {
	for _, end := range []string{"s", "x", "ch", "sh"} {
		if strings.HasSuffix(string(k), end) {
			return string(k) + "es"
		}
	}
	return string(k) + "s"
}
