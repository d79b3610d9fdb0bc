package command

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestFlagsAndColumnsCanFollowFromAKindsType(t *testing.T) {
	for kind, line := range map[api.Kind]string{
		api.KindTimer:    "-cron @daily -seconds -time-zone UTC -function f@2",
		api.KindQueue:    "-topic a -max-retries 0 -split f=1,g=2",
		api.KindFunction: "-entrypoint main -timeout 5s",
	} {
		derived := derivedNoun(kind)
		var written api.Object
		got := edited(t, derived, line)
		switch kind {
		case api.KindTimer:
			written = edited(t, timerNoun, line)
			require.Equal(t, []string{"@daily UTC", "f@2", ""}, derived.row(got))
		case api.KindQueue:
			written = edited(t, queueNoun, line)
		default:
			written = edited(t, functionNoun, line)
		}
		require.Equal(t, written, got)
		require.NotEqual(t, kind.New(), got)
		require.Len(t, derived.row(got), len(derived.columns))
	}
}

func edited[T api.Object](t *testing.T, n noun[T], line string) T {
	s := &settings[T]{flags: newFlagSet()}
	n.settings(s)
	_, err := s.flags.parse(strings.Fields(line))
	require.NoError(t, err)
	o := n.kind.New().(T)
	for _, edit := range s.edits {
		edit(o)
	}
	return o
}
