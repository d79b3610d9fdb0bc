package protocol

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOffsetsContinueAcrossAttempts(t *testing.T) {
	first := Log{10, "abc"}
	require.Equal(t, Log{10, "abc\nbivy: again\nd"}, first.WithNote("again").Then(Log{0, "d"}))
	require.Equal(t, Log{18, "d"}, first.Then(Log{5, "d"}))
}
