package runtimes

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestCustomRuntimeOnASocketHasNoPortAndLeavesNothing(t *testing.T) {
	command := []string{"python3", "../../examples/custom/runtime.py", "--socket=${BIVY_RUNTIME_SOCKET}"}
	host, err := customOpen(t, api.Runtime{Command: command, Version: 2}, false)
	require.NoError(t, err)
	p, err := host.Start(t.Context(), customFunction(t, "a",
		"import os\ndef main(call):\n    return os.environ['BIVY_RUNTIME_SOCKET'] + os.environ.get('RUNTIME_PORT', '')\n"))
	require.NoError(t, err)
	socket := customCall(t, p, "a")
	require.True(t, strings.HasSuffix(socket, ".sock"), socket)
	require.FileExists(t, socket)
	p.Stop()
	require.NoDirExists(t, filepath.Dir(socket))
}
