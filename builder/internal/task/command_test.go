package task

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuildCommandRunsAScriptSavedOnWindows(t *testing.T) {
	for command, first := range map[string]string{"sh make": "", "sh -c 'sh -e ./make'": "\ufeff#!/bin/sh\r\n"} {
		source := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(source, "make"), []byte(first+"set -e\r\necho made > out\r\n"), 0o644))
		require.NoError(t, runCommand(t.Context(), command, source, os.Stderr), command)
		require.FileExists(t, filepath.Join(source, "out"))
	}
}
