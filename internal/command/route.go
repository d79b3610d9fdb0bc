package command

import (
	"cmp"
	"strings"

	"github.com/bivyfn/bivy/api"
)

var routeNoun = noun[*api.Route]{
	kind:          api.KindRoute,
	synopsis:      "Manage routes, which send HTTP requests to functions",
	createExample: "-path /carts/:id -method POST -function checkout carts",
	updateExample: "-split checkout@3=90,checkout@4=10 carts",
	columns:       []string{"Methods", "Host", "Path", "Function"},
	row: func(r *api.Route) []string {
		return []string{orAny(r.Spec.Methods...), orAny(r.Spec.Host), r.Spec.Path, r.Spec.Function.String()}
	},
	settings: func(s *settings[*api.Route]) finisher[*api.Route] {
		type R = *api.Route
		s.text("path", "The URL `pattern`, which may hold :name segments and a last *rest.", func(r R) *string { return &r.Spec.Path })
		s.text("host", "The only `host` to serve. Default: any.", func(r R) *string { return &r.Spec.Host })
		s.list("method", "An HTTP `method` to serve. Default: any.", byComma, func(r R) *[]string { return &r.Spec.Methods })
		s.toggle("async", "Store a call that has the header Prefer: respond-async, and answer 202.", func(r R) *bool { return &r.Spec.Async })
		s.target(func(r R) *api.FunctionReference { return &r.Spec.Function })
		return nil
	},
}

func orAny(values ...string) string { return cmp.Or(strings.Join(values, ","), "<any>") }
