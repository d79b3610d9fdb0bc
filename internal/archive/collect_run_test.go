package archive

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestEveryKeptVersionKeepsItsArchive(t *testing.T) {
	f, want := &api.Function{Status: api.FunctionStatus{Live: 3, Previous: 2}}, map[string]bool{}
	for i, code := range []string{"pinned", "previous", "live"} {
		sum := api.LiteralArchive([]byte(code)).Checksum
		f.Status.Versions, want[sum.Sum] = append(f.Status.Versions, api.FunctionVersion{Number: i + 1, Artifact: sum}), true
	}
	require.Equal(t, want, usedBy(f))
}
