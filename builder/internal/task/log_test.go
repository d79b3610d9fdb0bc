package task

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestTailKeepsTheEndAsValidTextHoweverItIsWritten(t *testing.T) {
	written := strings.Repeat("aé€😀\xff\n", 4000)
	whole := strings.ToValidUTF8(written, "\uFFFD")
	for _, size := range []int{7, 1000, len(written)} {
		log := newBuildLog()
		for rest := written; rest != ""; rest = rest[min(size, len(rest)):] {
			_, err := log.Write([]byte(rest[:min(size, len(rest))]))
			require.NoError(t, err)
		}
		got := log.excerpt()
		require.True(t, utf8.ValidString(got.Text))
		require.Equal(t, whole[got.Start:], got.Text)
		require.InDelta(t, api.MaxBuildLog-2, len(got.Text), 2)
	}
}
