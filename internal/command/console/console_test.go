package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	var out strings.Builder
	New(nil, &out, &out).Printf("%s", "a\x1b[2Jb")
	require.Equal(t, `a\u001b[2Jb`+"\n", out.String())
}
