package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

const code = "def main(): pass"

func sample() *Snapshot {
	archive := api.UploadedArchive(api.LiteralArchive([]byte(code)).Checksum)
	meta := api.Metadata{Namespace: "default", Name: "a"}
	return &Snapshot{Release: "1.2.3", SavedAt: time.Unix(1e9, 0).UTC(), Revision: 7, Objects: []api.Object{
		&api.Package{Metadata: meta, Spec: api.PackageSpec{Environment: "python", Deployment: &archive}},
		&api.Function{Metadata: meta, Spec: api.FunctionSpec{Package: "a"}},
	}}
}

func holding(content string) OpenFunc {
	return func(context.Context, string) (io.ReadCloser, int64, error) {
		return io.NopCloser(strings.NewReader(content)), int64(len(content)), nil
	}
}

func sampleFile(t *testing.T) []byte {
	var file bytes.Buffer
	require.NoError(t, sample().Write(t.Context(), &file, holding(code)))
	return file.Bytes()
}

func read(file []byte) (s *Snapshot, archives string, err error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, "", err
	}
	err = r.Finish(context.Background(), func(_ context.Context, _ string, content io.Reader) error {
		data, err := io.ReadAll(content)
		archives += string(data)
		return err
	})
	return &r.Snapshot, archives, err
}

func TestAFileIsReadWholeOrNotAtAll(t *testing.T) {
	file := sampleFile(t)
	got, archives, err := read(file)
	require.NoError(t, err)
	require.Equal(t, sample(), got)
	require.Equal(t, code, archives)

	for size := range len(file) {
		_, _, err := read(file[:size])
		require.True(t, errors.Is(err, errCutShort) || errors.Is(err, errNotSnapshot), "%d of %d bytes: %v", size, len(file), err)
	}
	_, _, err = read(slices.Concat(file, file))
	require.ErrorContains(t, err, "after the end marker")

	rapid.Check(t, func(t *rapid.T) {
		changed := slices.Clone(file)
		changed[rapid.IntRange(0, len(file)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "bits")
		// Some bytes, such as gzip's time stamp, carry nothing.
		if got, archives, err := read(changed); err == nil {
			require.Equal(t, sample(), got)
			require.Equal(t, code, archives)
		}
	})
}

type entry struct {
	name, content string
	// claimed is a size to declare in place of the content, which ends the file.
	claimed int64
}

func repack(t *testing.T, edit func([]entry) []entry) []byte {
	unzipped, err := gzip.NewReader(bytes.NewReader(sampleFile(t)))
	require.NoError(t, err)
	var entries []entry
	for r := tar.NewReader(unzipped); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		entries = append(entries, entry{name: h.Name, content: string(content)})
	}
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	w := tar.NewWriter(zipped)
	for _, e := range edit(entries) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: e.name, Size: max(e.claimed, int64(len(e.content)))}))
		if e.claimed > 0 {
			break
		}
		_, err := io.WriteString(w, e.content)
		require.NoError(t, errors.Join(err, w.Flush()))
	}
	require.NoError(t, zipped.Close())
	return file.Bytes()
}

func TestAFaultIsNamed(t *testing.T) {
	const header, function, archive, end = 0, 2, 3, 4
	replace := func(i int, old, with string) func([]entry) []entry {
		return func(e []entry) []entry { e[i].content = strings.Replace(e[i].content, old, with, 1); return e }
	}
	drop := func(i int) func([]entry) []entry {
		return func(e []entry) []entry { return slices.Delete(e, i, i+1) }
	}
	claim := func(i int, size int64) func([]entry) []entry {
		return func(e []entry) []entry { e[i].claimed = size; return e }
	}
	for cause, edit := range map[string]func([]entry) []entry{
		"not a Bivy snapshot":                 drop(header),
		"has format 2":                        replace(header, `"format":1`, `"format":2`),
		"at most 500000 objects":              replace(header, `"objects":2`, `"objects":500001`),
		"where an object should":              drop(function),
		`unknown field "colour"`:              replace(function, `"package"`, `"colour"`),
		`holds function "b"`:                  replace(function, `"name":"a"`, `"name":"b"`),
		"objects do not match their checksum": replace(function, `"package":"a"`, `"package":"b"`),
		"over 512 KiB":                        claim(function, maxJSONSize+1),
		`of package "a" is missing`:           drop(archive),
		"does not match its checksum":         replace(archive, "pass", "fail"),
		"over 1024 MiB":                       claim(archive, api.MaxArchiveSize+1),
		"cut short":                           drop(end),
	} {
		_, _, err := read(repack(t, edit))
		require.ErrorContains(t, err, cause)
	}
}

func TestADamagedArchiveIsNotSaved(t *testing.T) {
	var file bytes.Buffer
	require.ErrorContains(t, sample().Write(t.Context(), &file, holding("rot")), `of package "a"`)
	_, _, err := read(file.Bytes())
	require.Error(t, err)
}
