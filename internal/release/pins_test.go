package release

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestOnlyCallsOfRolledBackVersionsAreMoved(t *testing.T) {
	f := &api.Function{Metadata: api.Metadata{Name: "f"}, Status: api.FunctionStatus{Live: 2, Previous: 3}}
	for split, want := range map[string]string{
		"f@2=9,f@3=1": "f@2", "f@4=1": "f@2", "f@1=5,f@3=3,f@4=2": "f@1=5,f@2=5", "g@3=1,f@3=1": "g@3=1,f@2=1",
		"f=1": "", "f@1=1,f@2=1": "", "f@2=1,f@3=0": "", "g@3=1": "",
	} {
		target := splitOf(t, split)
		if moved, versions := MovePins(target, f); want == "" {
			require.Empty(t, versions, split)
		} else {
			require.NotEmpty(t, versions, split)
			require.Equal(t, want, moved.String(), split)
		}
	}
}

func splitOf(t *testing.T, text string) (split api.FunctionReference) {
	for part := range strings.SplitSeq(text, ",") {
		target, digits, _ := strings.Cut(part, "=")
		ref, err := api.ParseFunctionReference(target)
		require.NoError(t, err)
		weight, err := strconv.Atoi(digits)
		require.NoError(t, err)
		split.Split = append(split.Split, api.FunctionShare{Name: ref.Name, Version: ref.Version, Weight: weight})
	}
	return split
}

func TestAShareWithNoWeightStillPinsItsVersion(t *testing.T) {
	route := &api.Route{Spec: api.RouteSpec{Function: splitOf(t, "f=5,f@2=0,g@3=1,f@4=1")}}
	require.Equal(t, []int{2, 4}, Pins(route, "f"))
	require.Empty(t, Pins(&api.Package{}, "f"))
	require.Empty(t, Pins(nil, "f"))
}
