package worker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/workerapi"
)

func TestAnInstanceThatACallHasReachedIsNotStoppedAsIdle(t *testing.T) {
	f := startWorker(t, "binary", 2, 0)
	f.mustLoad(loadOf(t, "a", "fn.sh", "#!/bin/sh\nprintf ok\n"))
	f.mustLoad(loadOf(t, "b", "fn.sh", "#!/bin/sh\nprintf ok\n"))
	conn := f.slot("a")
	for _, id := range []string{"a", "b", "unknown"} {
		busy, err := f.UnloadIfIdle(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, id == "a", busy, id)
	}
	require.Equal(t, "a", f.until(inPhase(workerapi.Ready)).Instances[0].ID)
	require.Equal(t, "ok", f.call(conn))
	require.NoError(t, conn.Close())
	require.Equal(t, "ok", f.call(f.slot("a")), "it still admits calls")
}
