package deploy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestABuildLogIsPrintedOnceWithItsGapsMarked(t *testing.T) {
	var lines []string
	cursor := &logCursor{print: func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }}
	cursor.advance(&api.PackageStatus{BuildLog: "one\ntw"}, false)
	cursor.advance(&api.PackageStatus{BuildLog: "ne\ntwo\n", BuildLogStart: 1}, false)
	cursor.advance(&api.PackageStatus{BuildLog: "1%\r99%\r\n", BuildLogStart: 20}, false)
	cursor.advance(&api.PackageStatus{BuildLog: "end", BuildAttempts: 2}, true)
	require.Equal(t, []string{"one", "two", "[12 bytes of the log were not kept]", "99%", "[the build has started again]", "end"}, lines)
}
