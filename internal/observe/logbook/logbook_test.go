package logbook

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func entry(uid string, number int) Entry {
	return Entry{UID: uid, Number: uint64(number), LogLine: api.LogLine{
		Namespace: "n", Instance: uid, Time: time.Unix(int64(number), 0), Text: fmt.Sprint(uid, number),
	}}
}

func texts(lines []api.LogLine) (all []string) {
	for _, line := range lines {
		all = append(all, line.Text)
	}
	return all
}

func TestAFloodCostsOnlyTheFloodersTheirLines(t *testing.T) {
	const quiet, limit = 10_000, 8 << 20
	b := New(2<<20, limit)
	for i := range quiet {
		b.Append(entry(fmt.Sprint("quiet", i), 1))
	}
	for i := range 100_000 {
		b.Append(entry(fmt.Sprint("loud", i%5), i))
	}
	require.LessOrEqual(t, b.size, limit)
	require.Len(t, b.byFunction, quiet+5)
	require.Equal(t, "loud499999", b.Recent(Filter{UID: "loud4"}, 1, time.Time{}).Entries[0].Text)
}

func TestABookKeepsItsLimitsAndEachFunctionsNewestLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, written := New(Cost(4)*8, Cost(4)*16), map[string]int{}
		for _, uid := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 200).Draw(t, "writers") {
			written[uid]++
			b.Append(entry(uid, written[uid]))
			require.LessOrEqual(t, b.size, b.totalLimit)
			require.LessOrEqual(t, b.byFunction[uid].size, b.functionLimit)
		}
		for uid, count := range written {
			kept := b.Recent(Filter{UID: uid}, math.MaxInt32, time.Time{}).Entries
			require.NotEmpty(t, kept)
			for i, e := range kept {
				require.Equal(t, fmt.Sprint(uid, count-len(kept)+1+i), e.Text)
			}
			b.Forget(uid)
		}
		require.Zero(t, b.size)
	})
}

func TestPagesHoldEveryEntryOnce(t *testing.T) {
	const count = 5000
	b := New(math.MaxInt32, math.MaxInt32)
	for i := range count {
		b.Append(entry(fmt.Sprint(i%3), i))
	}
	read, page := 0, Page{More: true}
	for page.More {
		page = b.Next(t.Context(), Filter{Namespace: "n"}, page.Position)
		require.Less(t, len(page.Entries), count)
		for _, e := range page.Entries {
			require.EqualValues(t, read, e.Number)
			read++
		}
	}
	require.Equal(t, count, read)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.Empty(t, b.Next(ended, Filter{Namespace: "other"}, 0).Entries)
}

func TestAReaderRepeatsNothingAfterAFailoverAndNamesGaps(t *testing.T) {
	b := New(math.MaxInt32, math.MaxInt32)
	b.Append(entry("a", 1), entry("b", 2), entry("a", 3), entry("a", 4))
	var r Reader
	require.Equal(t, []string{"a4"}, texts(r.Lines(b.Recent(Filter{}, 1, time.Time{}))))
	again := Page{Term: 2, Entries: []Entry{entry("b", 2), entry("a", 1), entry("a", 3), entry("a", 4), entry("a", 5), entry("c", 6), entry("a", 8)}}
	require.Equal(t, []string{"a5", "c6", "2 lines were overwritten before they were read", "a8"}, texts(r.Lines(again)))
}
