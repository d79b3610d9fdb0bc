package proc_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

func TestTailKeepsTheEndHoweverItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 20).Draw(t, "limit")
		tail, whole := proc.NewTail(limit), ""
		for _, piece := range rapid.SliceOf(rapid.StringN(0, 12, -1)).Draw(t, "pieces") {
			n, err := io.WriteString(tail, piece)
			require.NoError(t, err)
			require.Len(t, piece, n)
			whole += piece
		}
		text, dropped := tail.Snapshot()
		require.Len(t, text, min(limit, len(whole)))
		require.Equal(t, whole[dropped:], text)
	})
}

func TestTailShowsNoPartOfALineThatWasCut(t *testing.T) {
	tail := proc.NewTail(16)
	fmt.Fprint(tail, "a secret\nb\n")
	require.Equal(t, "a secret\nb\n", tail.WholeLines())
	fmt.Fprint(tail, "the cause\n")
	require.Equal(t, "b\nthe cause\n", tail.WholeLines())
}
