package store

import (
	"testing"

	consul "github.com/hashicorp/consul/api"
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

func TestAKindOfALaterReleaseKeepsWhatItUses(t *testing.T) {
	s := emptyStore(t)
	env := &api.Environment{Metadata: api.Metadata{Name: "python"}, Spec: api.EnvironmentSpec{Language: "python"}}
	f := mustWrite(t, s, api.ActionCreate, env, pkg("code"), function("hello", "code"))[2].(*api.Function)
	user := api.Key{Kind: "toy", Namespace: f.Metadata.Namespace, Name: "later"}
	_, err := client.KV().Put(&consul.KVPair{Key: usersPath(api.KeyOf(f)) + keyPath(user)}, nil)
	require.NoError(t, err)

	_, err = write(t, s, api.ActionDelete, f)
	requireCode(t, api.ErrorInUse, err)
	require.ErrorContains(t, err, `toy "later"`)

	_, err = s.UpdateStatus(t.Context(), []api.Key{api.KeyOf(f)}, func(_ *Tx, o api.Object) (bool, error) {
		o.(*api.Function).Status.Versions = []api.FunctionVersion{{Number: 1, Environment: "python"}, {Number: 2, Environment: "python"}}
		return true, nil
	})
	require.NoError(t, err)
	pinned, err := s.newTx(t.Context()).PinnedVersions(api.KeyOf(f))
	require.NoError(t, err)
	require.Equal(t, map[int]bool{1: true, 2: true}, pinned)
}
