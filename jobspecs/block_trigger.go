package jobspecs

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/bivyfn/bivy/api"
)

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
