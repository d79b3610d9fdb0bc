package archive

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestAnIgnoreFileHoldsHoweverItWasSaved(t *testing.T) {
	powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("*.log\r\nkey.pem\r\n")
	require.NoError(t, err)
	for _, text := range []string{powerShell, "*.log\rkey.pem\r", "\ufeffkey.pem\r\n", "Icon[\r]\nkey.pem"} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte(text), 0o600))
		ignores, err := Ignores(dir)
		require.NoError(t, err)
		for name, want := range map[string]bool{"key.pem": true, "KEY.pem": false, "main.py": false, "A.Bivy.HCL": true, "a/.ENV": true, "Thumbs.db": true} {
			require.Equal(t, want, ignores(name, false), "%s with %q", name, text)
		}
	}
}

func TestBringingBackAFolderLeavesItsSecretsOut(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte("/*\n!/src\nsrc/gen/**\n!src/gen/keep\n**/a/b\n"), 0o600))
	ignores, err := Ignores(dir)
	require.NoError(t, err)
	for name, want := range map[string]bool{
		"notes": true, "src/main.py": false, "src/.env": true, "src/gen/out": true, "src/gen/keep": false, "src/a/a/b": true,
	} {
		require.Equal(t, want, ignores(name, false), name)
	}
}

func TestAFolderWrittenAsOnWindowsIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, IgnoreFile), []byte(`keys\`), 0o600))
	_, err := Ignores(dir)
	require.ErrorContains(t, err, "is not a valid pattern")
}
