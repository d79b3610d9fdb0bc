package runtimes

import (
	"io/fs"
	"os"
	"path/filepath"
)

// installFiles copies the embedded folder of that name into parent, and returns the copy's absolute path.
func installFiles(embedded fs.FS, name, parent string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(parent, name))
	if err != nil {
		return "", err
	}
	files, err := fs.Sub(embedded, name)
	if err != nil {
		return "", err
	}
	// A restarted task finds its earlier copy here.
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	return dir, os.CopyFS(dir, files)
}
