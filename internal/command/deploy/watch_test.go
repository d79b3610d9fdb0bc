package deploy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/filewatch"
)

func TestAFileOfTheWatchersOwnOutputIsNoSave(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	files, err := filewatch.New()
	require.NoError(t, err)
	defer files.Close()
	r := &reloader{files: files, heading: "12:00:00.000 main.py changed"}
	_ = files.Mark(filewatch.Inputs{Paths: []string{dir}}) // Changed needs no events

	log, code := filepath.Join(dir, "dev.log"), filepath.Join(dir, "main.py")
	require.NoError(t, os.WriteFile(log, []byte("\n"+r.heading+"\nApplied.\n"), 0o644))
	require.NoError(t, os.WriteFile(code, []byte("pass"), 0o644))
	require.Equal(t, []string{code}, r.withoutOwnOutput(files.Changed()))
	require.Equal(t, []string{code}, files.Changed())
}
