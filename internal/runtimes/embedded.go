package runtimes

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Install copies the folder named embedded in files to dir, and returns the copy's absolute path.
func Install(files fs.FS, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	files, err = fs.Sub(files, "embedded")
	if err != nil {
		return "", err
	}
	// A restarted task finds its earlier copy here.
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	return dir, os.CopyFS(dir, files)
}
