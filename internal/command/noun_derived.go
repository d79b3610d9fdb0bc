package command

import (
	"reflect"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// derivedNoun makes a kind's commands from its type alone.
func derivedNoun(kind api.Kind) noun[api.Object] {
	n := noun[api.Object]{
		kind: kind, synopsis: "Manage " + kind.Plural(), createExample: "example", updateExample: "example",
		row:      func(api.Object) []string { return nil },
		settings: func(s *settings[api.Object]) finisher[api.Object] { return derivedSettings(s, kind) },
	}
	if _, ok := kind.New().(api.EventTrigger); ok {
		n.createExample, n.updateExample = "-function hello example", "-function hello@2 example"
		n.columns = []string{"Source", "Function", "State"}
		n.row = func(o api.Object) []string {
			t := o.(api.EventTrigger)
			return []string{t.Describe(), t.Target().String(), string(t.Report().State)}
		}
		n.status = func(o api.Object) [][]string { return triggerFields(o.(api.EventTrigger)) }
	}
	return n
}

// derivedSettings declares a flag for each plain field of the spec. The other fields are set only by specs.
func derivedSettings(s *settings[api.Object], kind api.Kind) finisher[api.Object] {
	type O = api.Object
	fieldOf := func(o O, field reflect.StructField) any {
		return reflect.ValueOf(api.SpecOf(o)).Elem().FieldByIndex(field.Index).Addr().Interface()
	}
	for field := range reflect.TypeOf(api.SpecOf(kind.New())).Elem().Fields() {
		attribute, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		name, usage := strings.ReplaceAll(attribute, "_", "-"), "The `value` of "+attribute+", as in a spec."
		switch fieldOf(kind.New(), field).(type) {
		case *string:
			s.text(name, usage, func(o O) *string { return fieldOf(o, field).(*string) })
		case *bool:
			s.toggle(name, "Set "+attribute+", as in a spec.", func(o O) *bool { return fieldOf(o, field).(*bool) })
		case *int:
			s.number(name, usage, 0, func(o O) *int { return fieldOf(o, field).(*int) })
		case **int:
			setting(s, name, usage, parseOptionalNumber, func(o O) **int { return fieldOf(o, field).(**int) })
		case *api.Duration:
			s.duration(name, usage, func(o O) *api.Duration { return fieldOf(o, field).(*api.Duration) })
		case *[]string:
			s.list(name, usage, byComma, func(o O) *[]string { return fieldOf(o, field).(*[]string) })
		case *api.FunctionReference:
			s.target(func(o O) *api.FunctionReference { return fieldOf(o, field).(*api.FunctionReference) })
		}
	}
	return nil
}
