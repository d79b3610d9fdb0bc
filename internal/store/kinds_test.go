package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

// unregistered borrows a valid object's methods, but is of a kind that api does not list.
type unregistered struct{ *api.Package }

func (unregistered) Kind() api.Kind { return "toy" }

func TestAKindOutsideTheRegistryCannotBeStored(t *testing.T) {
	s, toy := emptyStore(t), unregistered{pkg("a")}
	create := api.Change{Action: api.ActionCreate, Object: toy}
	_, applied := s.Apply(t.Context(), create)
	_, restored := PlanRestore([]api.Object{toy}, 1)
	for _, err := range []error{applied, s.Check(t.Context(), nil, create), restored} {
		require.True(t, api.HasCode(err, api.ErrorInvalidArgument), err)
		require.ErrorContains(t, err, `toy "a": its kind is not one of [environment`)
	}
	keys, _, err := client.KV().Keys("bivy/", "", nil)
	require.NoError(t, err)
	require.Empty(t, keys)
}
