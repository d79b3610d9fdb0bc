package archive

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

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
