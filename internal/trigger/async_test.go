package trigger

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func TestAsyncRefusalsUseNoRetries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		retries := rapid.IntRange(0, 100).Draw(t, "retries")
		config, now := &AsyncConfig{MaxRetries: &retries}, time.Unix(1e9, 0)
		r := callRecord{Queued: now}
		for !r.finished() {
			r.Attempts++
			reason := rapid.SampledFrom([]string{"", "timeout", "queue_full", "no_capacity", "not_ready"}).Draw(t, "reason")
			if r.judge(&reply{status: http.StatusServiceUnavailable, header: http.Header{api.ErrorHeader: {reason}}}, config, now); !r.finished() {
				require.WithinRange(t, r.NextAttempt, now, now.Add(asyncPauses.longest))
			}
		}
		require.Equal(t, api.InvocationDead, r.State)
		require.Equal(t, retries+1, r.Attempts)
	})
}

func TestAsyncRefusalsEndAfterTheRetention(t *testing.T) {
	now := time.Now()
	r := callRecord{Queued: now.Add(-2 * time.Hour)}
	r.judge(&reply{header: http.Header{api.ErrorHeader: {"not_ready"}}}, &AsyncConfig{Retention: "1h"}, now)
	require.Equal(t, api.InvocationDead, r.State)
}

func TestAsyncConfigNamesEachMistake(t *testing.T) {
	require.NoError(t, (&AsyncConfig{}).Validate())
	retries := -1
	err := (&AsyncConfig{Retention: "7d", DeadLetterRetention: "0s", MaxRetries: &retries, Storage: 1}).Validate()
	for _, name := range []string{"async.retention", "async.dead_letter_retention", "async.max_retries", "async.storage"} {
		require.ErrorContains(t, err, name)
	}
}
