package command

import "github.com/bivyfn/bivy/api"

var timerNoun = noun[*api.Timer]{
	kind:          api.KindTimer,
	synopsis:      "Manage timers",
	createExample: "-function hello example",
	updateExample: "-function hello example",
	columns:       []string{"Function", "State"},
	row:           func(o *api.Timer) []string { return []string{o.Spec.Function.String(), string(o.Status.State)} },
	status:        func(o *api.Timer) [][]string { return triggerFields(o) },
	settings: func(s *settings[*api.Timer]) finisher[*api.Timer] {
		s.target(func(o *api.Timer) *api.FunctionReference { return &o.Spec.Function })
		return nil
	},
}
