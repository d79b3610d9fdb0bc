package async

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAsyncConfigNamesEachMistake(t *testing.T) {
	require.NoError(t, (&Config{}).Validate())
	retries := -1
	err := (&Config{Retention: "7d", DeadLetterRetention: "0s", MaxRetries: &retries, Storage: 1}).Validate()
	for _, name := range []string{"async.retention", "async.dead_letter_retention", "async.max_retries", "async.storage"} {
		require.ErrorContains(t, err, name)
	}
}
