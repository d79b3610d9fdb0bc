package command

import "github.com/bivyfn/bivy/api"

var watchNoun = noun[*api.Watch]{
	kind:          api.KindWatch,
	synopsis:      "Manage watchs",
	createExample: "-function hello example",
	updateExample: "-function hello example",
	columns:       []string{"Function", "State"},
	row:           func(o *api.Watch) []string { return []string{o.Spec.Function.String(), string(o.Status.State)} },
	status:        func(o *api.Watch) [][]string { return triggerFields(o) },
	settings: func(s *settings[*api.Watch]) finisher[*api.Watch] {
		s.target(func(o *api.Watch) *api.FunctionReference { return &o.Spec.Function })
		return nil
	},
}
