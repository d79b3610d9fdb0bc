package jobspecs

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/bivyfn/bivy/api"
)

func readRoute(b *block) api.Object {
	route := &api.Route{}
	s := &route.Spec
	if b.text("path", &s.Path); !b.given("path") {
		b.fail("path", "is required")
	}
	if b.texts("methods", &s.Methods) && len(s.Methods) == 0 {
		b.fail("methods", "is empty; leave it out to allow any method")
	}
	b.text("host", &s.Host)
	b.flag("async", &s.Async)
	if b.text("bearer_key", (*string)(&s.BearerKey)) && s.BearerKey == "" {
		b.fail("bearer_key", "is empty; leave it out for a route that anyone may call")
	}
	b.one("cors", func(b *block) { s.CORS = readCORS(b) })
	s.Function = readTarget(b)
	return route
}

func readCORS(b *block) *api.CORS {
	s := &api.CORS{}
	b.texts("origins", &s.Origins)
	if b.texts("headers", &s.Headers) && len(s.Headers) == 0 {
		b.fail("headers", "is empty; leave it out to allow any header")
	}
	b.texts("expose_headers", &s.ExposeHeaders)
	b.flag("credentials", &s.Credentials)
	b.duration("max_age", &s.MaxAge)
	return s
}

// readTarget reads the function or split attribute of any trigger.
func readTarget(b *block) (ref api.FunctionReference) {
	b.parsed("function", func(text string) (err error) {
		ref, err = api.ParseFunctionReference(text)
		return err
	})
	var weights map[string]int
	if b.decode("split", cty.Map(cty.Number), `a map of whole numbers, such as { "a@1" = 90, "a@2" = 10 }`, &weights) && len(weights) == 0 {
		b.fail("split", "is empty")
	}
	for _, text := range slices.Sorted(maps.Keys(weights)) {
		target, err := api.ParseFunctionReference(text)
		if err != nil {
			b.fail("split", "%s", api.AsError(err).Message)
		}
		ref.Split = append(ref.Split, api.FunctionShare{Name: target.Name, Version: target.Version, Weight: weights[text]})
	}
	b.alias("function.split", "split")
	if !b.given("function") {
		b.alias("function", "split")
	}
	return ref
}
