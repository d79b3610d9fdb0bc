package archive

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func TestFolderStorage(t *testing.T) {
	ctx, dir, sum := t.Context(), t.TempDir(), api.LiteralArchive([]byte("code")).Checksum.Sum
	storage, err := NewFolder(dir)
	require.NoError(t, err)
	require.True(t, api.HasCode(storage.Put(ctx, sum, strings.NewReader("other")), api.ErrorChecksumFail))
	require.True(t, api.HasCode(storage.Touch(ctx, sum), api.ErrorNotFound))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)

	old := time.Unix(1e9, 0)
	require.NoError(t, storage.Put(ctx, sum, strings.NewReader("code")))
	require.NoError(t, os.Chtimes(filepath.Join(dir, sum), old, old))
	require.NoError(t, storage.Put(ctx, sum, strings.NewReader("code")))
	require.True(t, api.HasCode(storage.Put(ctx, sum, strings.NewReader("other")), api.ErrorChecksumFail))
	blobs, err := storage.List(ctx)
	require.NoError(t, err)
	require.Len(t, blobs, 1)
	require.Equal(t, sum, blobs[0].Sum)
	require.True(t, blobs[0].Modified.After(old))

	blob, size, err := storage.Open(ctx, sum)
	require.NoError(t, err)
	data, err := io.ReadAll(blob)
	require.NoError(t, err)
	require.NoError(t, blob.Close())
	require.Equal(t, "code", string(data))
	require.EqualValues(t, 4, size)

	require.NoError(t, storage.Delete(ctx, sum))
	require.NoError(t, storage.Delete(ctx, sum))
	_, _, err = storage.Open(ctx, sum)
	require.True(t, api.HasCode(err, api.ErrorNotFound))

	for _, bad := range []string{"", "../" + sum, strings.ToUpper(sum)} {
		_, _, openErr := storage.Open(ctx, bad)
		for _, err := range []error{openErr, storage.Put(ctx, bad, strings.NewReader("")), storage.Touch(ctx, bad), storage.Delete(ctx, bad)} {
			require.True(t, api.HasCode(err, api.ErrorInvalidArgument), err)
		}
	}
}

func TestFetchVerifiesAndHidesTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cut" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "archive")
	fetch := func(path string) error {
		sum := api.LiteralArchive([]byte("/right")).Checksum
		return Fetch(t.Context(), api.Archive{Type: api.ArchiveURL, URL: server.URL + path + "?token=secret", Checksum: sum}, file)
	}
	require.True(t, api.HasCode(fetch("/wrong"), api.ErrorChecksumFail))
	require.NoFileExists(t, file)
	err := fetch("/cut")
	require.True(t, api.HasCode(err, api.ErrorUnavailable))
	require.NotContains(t, err.Error(), "secret")
	require.NoError(t, fetch("/right"))
	require.FileExists(t, file)
}
