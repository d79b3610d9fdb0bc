package timer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func TestOnlyTheNewestSlotIsDueHoweverTheClockJumps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		interval := rapid.SampledFrom([]time.Duration{10 * time.Second, time.Minute, time.Hour}).Draw(t, "interval")
		next, err := api.TimerSpec{Cron: "@every " + interval.String()}.Schedule()
		require.NoError(t, err)
		now := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
		last, highest := now, now
		for _, jump := range rapid.SliceOfN(rapid.IntRange(-4000, 9000), 1, 30).Draw(t, "jumps") {
			now = now.Add(time.Duration(jump) * time.Second)
			newest := now.Truncate(interval)
			slot, fresh := schedule(next).due(last, now)
			require.Equal(t, newest.After(highest), !slot.IsZero(), "whether a slot has come")
			require.Equal(t, newest.After(highest) && now.Sub(newest) < maxLateness, fresh)
			if fresh {
				require.True(t, slot.Equal(newest), "%s is not the newest slot at %s", slot, now)
			}
			if !slot.IsZero() {
				last, highest = slot, newest
			}
		}
	})
}
