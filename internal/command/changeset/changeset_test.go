package changeset

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func names(set Set) (all []string) {
	for _, change := range set.Changes() {
		all = append(all, fmt.Sprintf("%s %s %s", change.Action, change.Object.Kind(), change.Object.Meta().Name))
	}
	return all
}

func TestAPackageIsWrittenWithItsFunctionEvenWhenBatchesAreHalved(t *testing.T) {
	var packages, functions []api.Object
	for n := range 3 * api.MaxBatch {
		meta := api.Metadata{Name: fmt.Sprint("n", n)}
		packages = append(packages, &api.Package{Metadata: meta})
		functions = append(functions, &api.Function{Metadata: meta, Spec: api.FunctionSpec{Package: meta.Name}})
	}
	apply := func(_ context.Context, changes ...api.Change) error {
		if len(changes) > 5 {
			return api.Errorf(api.ErrorSizeLimitExceeded, "too many")
		}
		count := map[string]int{}
		for _, change := range changes {
			count[change.Object.Meta().Name]++
		}
		require.Len(t, count, len(changes)/2)
		return nil
	}
	written := 0
	require.NoError(t, New(append(packages, functions...), nil, nil).Write(t.Context(), apply, func(Step) { written++ }))
	require.Equal(t, 6*api.MaxBatch, written)
}

func TestARouteTakesAPrunedOnesPlaceInOneWrite(t *testing.T) {
	route := func(name, path string) api.Object {
		return &api.Route{Metadata: api.Metadata{Name: name}, Spec: api.RouteSpec{Path: path}}
	}
	same := route("same", "/same")
	set := New([]api.Object{route("new", "/a/:x"), route("same", "/same")}, []api.Object{route("old", "/a/:y")}, map[api.Key]api.Object{api.KeyOf(same): same})
	require.Len(t, set, 1)
	require.Equal(t, []string{"delete route old", "create route new"}, names(set))
}
