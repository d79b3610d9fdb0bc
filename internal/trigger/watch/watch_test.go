package watch

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestWatchFilterTreatsNullAsNomadDoes(t *testing.T) {
	body := []byte(`{"Meta": null, "Tags": null, "List": [null], "Time": 1766673317000000001}`)
	for expression, want := range map[string]bool{
		`Meta.team == a`: false, `Meta.team != a`: true, `a in Tags`: false, `Tags is empty`: true,
		`Time == 1766673317000000001`: true, `Time == 1766673317000000000`: false,
	} {
		filter, err := newFilter(expression)
		require.NoError(t, err)
		matched, err := filter.matches(body)
		require.NoError(t, err, expression)
		require.Equal(t, want, matched, expression)
	}
	for _, expression := range []string{`not Missing == a`, `a in List`} {
		filter, err := newFilter(expression)
		require.NoError(t, err)
		matched, err := filter.matches(body)
		require.Error(t, err, expression)
		require.False(t, matched, expression)
	}
}

func TestWatchEventsCarryNoSecrets(t *testing.T) {
	e, ok := streamEvent{Topic: "Allocation", Payload: map[string]any{"Allocation": map[string]any{
		"JobID": "web", "SignedIdentities": map[string]any{"t": "x"}, "Job": map[string]any{"VaultToken": "x"},
	}}}.convert()
	require.True(t, ok)
	require.JSONEq(t, `{"JobID": "web", "Job": {}}`, string(e.body))
}

func TestWatchFeedSkipsNothingWithoutAGap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		feed := newNomadFeed(1)
		feed.limit = rapid.IntRange(1, 5).Draw(t, "limit")
		at, index := endOf(1), uint64(2)
		var last, read byte
		step := func() bool {
			next := feed.after(at)
			for _, e := range next.events {
				require.Greater(t, e.body[0], read)
				require.Equal(t, e.body[0] != read+1, next.lostUpTo != 0)
				read = e.body[0]
			}
			at = next.position
			return next.more == nil
		}
		for _, action := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 100).Draw(t, "actions") {
			switch action {
			case 0:
				last++
				feed.add(index, []nomadEvent{{event: event{body: []byte{last}}}})
			case 1:
				feed.add(index, nil)
			case 2:
				index += 2
			default:
				step()
			}
		}
		for more := true; more; {
			more = step()
		}
		require.Equal(t, last, read)
	})
}

func TestWatchRefusesAListingThatItCannotRemember(t *testing.T) {
	require.NoError(t, consulListing{entries: map[string]consulEntry{"a": {}}}.checkSize())
	require.ErrorContains(t, consulListing{entries: map[string]consulEntry{string(make([]byte, maxKnownBytes/6)): {}}}.checkSize(), "too many")
}
