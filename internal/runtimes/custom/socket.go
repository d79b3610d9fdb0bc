package custom

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	socketVariable = "BIVY_RUNTIME_SOCKET"
	// maxSocketDir leaves room for a folder and a file in the 104 bytes that any system allows a socket's path.
	maxSocketDir = 70
)

func mentions(command []string, variable string) bool {
	return slices.ContainsFunc(command, func(word string) bool { return strings.Contains(word, "${"+variable+"}") })
}

// newSocketPath makes a private folder, and returns a path in it for a server's socket.
// Unlike a port on loopback, it is out of the reach of other exec and docker tasks.
func newSocketPath(dir string) (string, error) {
	for _, shorter := range []string{os.TempDir(), "/tmp"} {
		if len(dir) > maxSocketDir {
			dir = shorter
		}
	}
	dir, err := os.MkdirTemp(dir, "bivy-")
	return filepath.Join(dir, "runtime.sock"), err
}

// removeSocket is for a server that has ended.
func (s *server) removeSocket() {
	if s.network == "unix" {
		_ = os.RemoveAll(filepath.Dir(s.address)) // at worst an empty socket is left
	}
}
