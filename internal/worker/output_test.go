package worker

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/workerapi"
)

func TestOutputIsLabelledAndBounded(t *testing.T) {
	var log strings.Builder
	o := newOutput(workerapi.Version{Namespace: "n", Function: "f", Number: 2}, &log, io.Discard)
	full := strings.Repeat("x", maxLine)
	for _, piece := range []string{"on", "e\n\ntwo\n", full, "\n", full + "over\nend"} {
		_, err := o.stdout.Write([]byte(piece))
		require.NoError(t, err)
	}
	o.flush()
	lines := []string{"one", "", "two", full, full, "over", "end"}
	require.Equal(t, "[n/f@2] "+strings.Join(lines, "\n[n/f@2] ")+"\n", log.String())
	require.Len(t, o.tail, tailSize)
	require.True(t, strings.HasSuffix(o.explain("died"), "over\nend"))
}
