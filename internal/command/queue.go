package command

import "github.com/bivyfn/bivy/api"

var queueNoun = noun[*api.Queue]{
	kind:          api.KindQueue,
	synopsis:      "Manage queues",
	createExample: "-function hello example",
	updateExample: "-function hello example",
	columns:       []string{"Function", "State"},
	row:           func(o *api.Queue) []string { return []string{o.Spec.Function.String(), string(o.Status.State)} },
	status:        func(o *api.Queue) [][]string { return triggerFields(o) },
	settings: func(s *settings[*api.Queue]) finisher[*api.Queue] {
		s.target(func(o *api.Queue) *api.FunctionReference { return &o.Spec.Function })
		return nil
	},
}
