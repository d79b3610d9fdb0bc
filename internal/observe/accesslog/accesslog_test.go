package accesslog

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

func TestAStuckOutputDropsEntriesAndBlocksNoCall(t *testing.T) {
	reader, writer := io.Pipe()
	l := New(writer, hclog.NewNullLogger())
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- l.Run(ctx) }()
	for range 2 * backlog {
		l.Add(&Entry{})
	}
	require.NotZero(t, l.Dropped())
	lines := bufio.NewScanner(reader)
	for range 2*backlog - l.Dropped() {
		require.True(t, lines.Scan())
	}
	stop()
	require.False(t, lines.Scan())
	require.NoError(t, <-done)
}

func TestAMovedFileIsStartedAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	out, err := Open(path)
	require.NoError(t, err)
	defer out.Close()
	require.NoError(t, os.Rename(path, path+".1"))
	_, err = io.WriteString(out, "after")
	require.NoError(t, err)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "after", string(text))
}

func TestTraceID(t *testing.T) {
	const id, span = "0123456789abcdef0123456789abcdef", "-0123456789abcdef"
	for parent, want := range map[string]string{
		"00-" + id + span + "-01":                            id,
		"01-" + id + span + "-01-more":                       id,
		"00-" + id + span + "-01-more":                       "",
		"ff-" + id + span + "-01":                            "",
		"00-" + id + "-0000000000000000-01":                  "",
		"00-00000000000000000000000000000000" + span + "-01": "",
		"00-0123456789ABCDEF0123456789abcdef" + span + "-01": "",
		"00-" + id: "",
		"":         "",
	} {
		require.Equal(t, want, traceID(http.Header{"Traceparent": {parent}}), parent)
	}
}
