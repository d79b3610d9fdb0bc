package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
)

func save(t *testing.T, data []byte) string {
	file := filepath.Join(t.TempDir(), "archive")
	require.NoError(t, os.WriteFile(file, data, 0o644))
	return file
}

// windowsZip has no modes. Each file holds "x".
func windowsZip(t *testing.T, names ...string) []byte {
	var data bytes.Buffer
	z := zip.NewWriter(&data)
	for _, name := range names {
		w, err := z.Create(name)
		require.NoError(t, err)
		if !strings.HasSuffix(name, `\`) {
			_, err = w.Write([]byte("x"))
			require.NoError(t, err)
		}
	}
	require.NoError(t, z.Close())
	return data.Bytes()
}

// tarGz takes "name", "name/", "name -> symlink" and "name => hard link". Each file holds "x".
func tarGz(t *testing.T, members ...string) []byte {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	w := tar.NewWriter(zipped)
	require.NoError(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "a commit"}}))
	for _, member := range members {
		h := tar.Header{Name: member, Mode: 0o644, Size: 1}
		if name, target, ok := strings.Cut(member, " -> "); ok {
			h = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
		} else if name, target, ok := strings.Cut(member, " => "); ok {
			h = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeLink}
		} else if strings.HasSuffix(member, "/") {
			h = tar.Header{Name: member, Typeflag: tar.TypeDir}
		}
		require.NoError(t, w.WriteHeader(&h))
		_, err := w.Write([]byte("x")[:h.Size])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, zipped.Close())
	return data.Bytes()
}

// unpacked lists the files and links of an archive, marking programs with "*".
func unpacked(t *testing.T, data []byte) []string {
	file, dir := save(t, data), t.TempDir()
	require.NoError(t, Check(t.Context(), file))
	require.NoError(t, Unpack(t.Context(), file, dir))
	var found []string
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := d.Info()
		require.NoError(t, err)
		if target, err := os.Readlink(filepath.Join(dir, name)); err == nil {
			name += " -> " + target
		} else if info.Mode()&0o100 != 0 {
			name += "*"
		}
		if !d.IsDir() {
			found = append(found, name)
		}
		return nil
	}))
	return found
}

func TestHandMadeArchivesLoadAsCleanOnes(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		want []string
	}{
		"windows":          {windowsZip(t, `app\`, `app\lib\a.py`, `app\run.sh`), []string{"lib/a.py*", "run.sh*"}},
		"finder":           {windowsZip(t, "app/main.py", "__MACOSX/app/._main.py", ".DS_Store"), []string{"main.py*"}},
		"tar of dot":       {tarGz(t, "./", "./._a", "./a", "./lib/", "./lib/b"), []string{"a", "lib/b"}},
		"wrapper in kind":  {tarGz(t, "app/app/a", "app/b"), []string{"app/a", "b"}},
		"links":            {tarGz(t, "w/bin/l -> ../a", "w/a", "w/h => w/a"), []string{"a", "bin/l -> ../a", "h"}},
		"repeated entries": {tarGz(t, "a -> b", "a", "a", "a => a", "b"), []string{"a", "b"}},
		"plain file":       {[]byte("#!/bin/sh"), []string{"function*"}},
		"empty file":       {nil, []string{"function*"}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, unpacked(t, c.data)) })
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	whole := tarGz(t, "a", "b")
	var bomb, crowd bytes.Buffer
	z := zip.NewWriter(&bomb)
	_, err := z.CreateRaw(&zip.FileHeader{Name: "a", UncompressedSize64: maxExpanded + 1})
	require.NoError(t, err)
	require.NoError(t, z.Close())
	z = zip.NewWriter(&crowd)
	for range maxEntries + 1 {
		if _, err := z.CreateRaw(&zip.FileHeader{Name: "a"}); err != nil {
			t.Fatal(err)
		}
	}
	require.NoError(t, z.Close())

	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"dots":            {tarGz(t, "a/../../b"), "outside"},
		"absolute":        {tarGz(t, "/b"), "outside"},
		"backslashes":     {windowsZip(t, `..\b`), "outside"},
		"drive":           {windowsZip(t, `C:\b`), "outside"},
		"link up":         {tarGz(t, "l -> .."), "outside"},
		"absolute link":   {tarGz(t, "l -> /b"), "outside"},
		"link via link":   {tarGz(t, "a/up -> ..", "l -> a/up/.."), "outside"},
		"link of wrapper": {tarGz(t, "w/a", "w/l -> ../w/a"), "outside"},
		"through a link":  {tarGz(t, "l -> ..", "l/b"), "not a folder"},
		"loop":            {tarGz(t, "a -> b", "b -> a"), "loop"},
		"hard link":       {tarGz(t, "h => ../b"), "hard link"},
		"file and folder": {tarGz(t, "a/b", "a"), "both"},
		"long name":       {tarGz(t, strings.Repeat("n", 256)), "longer"},
		"cut tar":         {whole[:len(whole)-4], "damaged"},
		"cut zip":         {windowsZip(t, "a")[:40], "damaged"},
		"expansion":       {bomb.Bytes(), "expands to more than 4.0 GiB"},
		"entries":         {crowd.Bytes(), "more than 200000 entries"},
	} {
		t.Run(name, func(t *testing.T) {
			file, parent := save(t, c.data), t.TempDir()
			for _, err := range []error{Check(t.Context(), file), Unpack(t.Context(), file, filepath.Join(parent, "root"))} {
				require.ErrorContains(t, err, c.want)
				require.NotEqual(t, api.ErrorInternal, api.AsError(err).Code)
			}
			require.NoFileExists(t, filepath.Join(parent, "b"))
		})
	}
}

func TestOversizedArchiveIsRefusedUnread(t *testing.T) {
	file := save(t, windowsZip(t, "a"))
	require.NoError(t, os.Truncate(file, api.MaxArchiveSize+1))
	require.True(t, api.HasCode(Check(t.Context(), file), api.ErrorSizeLimitExceeded))
	require.True(t, api.HasCode(Pack(&bytes.Buffer{}, file), api.ErrorSizeLimitExceeded))
}

func BenchmarkUnpackOneFile(b *testing.B) {
	var data bytes.Buffer
	require.NoError(b, Pack(&data, "stream.go"))
	file, dir := filepath.Join(b.TempDir(), "archive"), filepath.Join(b.TempDir(), "root")
	require.NoError(b, os.WriteFile(file, data.Bytes(), 0o644))
	for b.Loop() {
		require.NoError(b, Unpack(b.Context(), file, dir))
		require.NoError(b, os.RemoveAll(dir))
	}
}
