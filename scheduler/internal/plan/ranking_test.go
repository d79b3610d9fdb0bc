package plan

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestARankingIsOrderedByRankAndThenByJoining(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r ranking[int]
		var joined []int
		ranks := map[int]int64{}
		for range rapid.IntRange(0, 60).Draw(t, "steps") {
			item, member := rapid.IntRange(1, 20).Draw(t, "item"), rapid.IntRange(0, 3).Draw(t, "member") > 0
			ranks[item] = rapid.Int64Range(-2, 2).Draw(t, "rank")
			r.keep(item, member, ranks[item])
			if !member {
				joined = slices.DeleteFunc(joined, func(other int) bool { return other == item })
			} else if !slices.Contains(joined, item) {
				joined = append(joined, item)
			}
			require.Equal(t, member, r.has(item))
		}
		want := slices.SortedStableFunc(slices.Values(joined), func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
		require.Equal(t, want, r.sorted())
		require.Equal(t, want, slices.Collect(r.ascending()))
		require.Equal(t, append(want, 0)[0], r.first())
	})
}
