package deploy

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/archive"
)

func TestNothingOfOneArchiveEndsUpInTheNext(t *testing.T) {
	var p Packer
	defer p.Close()
	var uploads [][]byte
	for _, size := range []int{4000, 10, 3 * maxInline, 100, 2 * maxInline, 0} {
		path, content := filepath.Join(t.TempDir(), "code"), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content) // never fails
		require.NoError(t, os.WriteFile(path, content, 0o644))
		var want bytes.Buffer
		require.NoError(t, archive.Pack(&want, path))

		got, err := p.Pack(t.Context(), path)
		require.NoError(t, err)
		if size > maxInline {
			uploads = append(uploads, want.Bytes())
		} else {
			require.Equal(t, want.Bytes(), got.Literal)
		}
	}
	require.Len(t, p.uploads, len(uploads))
	for i, u := range p.uploads {
		got, err := os.ReadFile(u.file)
		require.NoError(t, err)
		require.Equal(t, uploads[i], got)
	}
}
