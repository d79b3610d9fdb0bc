package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive/s3test"
)

func sumOf(content string) string { return api.LiteralArchive([]byte(content)).Checksum.Sum }

func requireErrorCode(t *testing.T, code api.ErrorCode, err error) {
	t.Helper()
	require.True(t, api.HasCode(err, code), "%v", err)
}

func listed(t *testing.T, storage Storage) (sums []string) {
	t.Helper()
	blobs, err := storage.List(t.Context())
	require.NoError(t, err)
	for _, blob := range blobs {
		sums = append(sums, blob.Sum)
	}
	return sums
}

// conform holds an empty Storage to the interface's promises.
func conform(t *testing.T, storage Storage) {
	ctx, sum := t.Context(), sumOf("code")
	requireErrorCode(t, api.ErrorChecksumFail, storage.Put(ctx, sum, strings.NewReader("other")))
	require.Error(t, storage.Put(ctx, sum, io.MultiReader(strings.NewReader("code"), iotest.ErrReader(errors.New("cut")))))
	requireErrorCode(t, api.ErrorNotFound, storage.Touch(ctx, sum))
	require.Empty(t, listed(t, storage))

	large := make([]byte, 17<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // never fails
	partRead := strings.NewReader("..rest")
	_, err := partRead.Seek(2, io.SeekStart)
	require.NoError(t, err)
	for content, r := range map[string]io.Reader{"": strings.NewReader(""), "rest": partRead, string(large): bytes.NewBuffer(large)} {
		sum := sumOf(content)
		require.NoError(t, storage.Put(ctx, sum, r))
		requireErrorCode(t, api.ErrorChecksumFail, storage.Put(ctx, sum, strings.NewReader("other")))
		blob, size, err := storage.Open(ctx, sum)
		require.NoError(t, err)
		data, err := io.ReadAll(blob)
		require.NoError(t, errors.Join(err, blob.Close()))
		require.Equal(t, sum, sumOf(string(data)))
		require.EqualValues(t, len(content), size)

		require.NoError(t, storage.Delete(ctx, sum))
		require.NoError(t, storage.Delete(ctx, sum))
		_, _, err = storage.Open(ctx, sum)
		requireErrorCode(t, api.ErrorNotFound, err)
		_, err = storage.Stat(ctx, sum)
		requireErrorCode(t, api.ErrorNotFound, err)
	}

	put := func() error { return storage.Put(ctx, sum, strings.NewReader("code")) }
	require.NoError(t, put())
	for _, refresh := range []func() error{put, func() error { return storage.Touch(ctx, sum) }} {
		old, err := storage.Stat(ctx, sum)
		require.NoError(t, err)
		// S3's times are whole seconds.
		for blob, deadline := old, time.Now().Add(90*time.Second); !blob.Modified.After(old.Modified); time.Sleep(50 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "the time does not advance")
			require.NoError(t, refresh())
			blob, err = storage.Stat(ctx, sum)
			require.NoError(t, err)
		}
		require.NoError(t, storage.Sweep(ctx, time.Now().Add(time.Hour)))
		blobs, err := storage.List(ctx)
		require.NoError(t, err)
		require.Len(t, blobs, 1)
		require.Equal(t, Blob{sum, 4, blobs[0].Modified}, blobs[0])
		require.True(t, blobs[0].Modified.After(old.Modified))
	}

	require.NoError(t, checkSoleUser(ctx, storage, "a"))
	require.NoError(t, checkSoleUser(ctx, storage, "a"))
	require.ErrorContains(t, checkSoleUser(ctx, storage, "b"), "delete cluster-a from")
	require.ErrorContains(t, checkSoleUser(ctx, storage, "a"), "delete cluster-b from")
	require.Equal(t, []string{sum}, listed(t, storage))

	for _, bad := range []string{"", "../" + sum, strings.ToUpper(sum)} {
		_, _, openErr := storage.Open(ctx, bad)
		_, statErr := storage.Stat(ctx, bad)
		for _, err := range []error{openErr, statErr, storage.Put(ctx, bad, strings.NewReader("")), storage.Touch(ctx, bad), storage.Delete(ctx, bad)} {
			requireErrorCode(t, api.ErrorInvalidArgument, err)
		}
	}
}

func TestFolderStorage(t *testing.T) {
	dir := t.TempDir()
	storage, err := newFolder(dir)
	require.NoError(t, err)
	conform(t, storage)

	partial := filepath.Join(dir, partialPrefix+"1")
	require.NoError(t, os.WriteFile(partial, nil, 0o600))
	require.NoError(t, storage.Sweep(t.Context(), time.Now().Add(-time.Hour)))
	require.FileExists(t, partial)
	require.NoError(t, storage.Sweep(t.Context(), time.Now().Add(time.Hour)))
	require.NoFileExists(t, partial)
}

func TestS3Storage(t *testing.T) {
	ctx, server, temp := t.Context(), s3test.Start(t), t.TempDir()
	t.Setenv("AWS_ACCESS_KEY_ID", s3test.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3test.SecretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	open := func(c S3Config) *S3 {
		c.Endpoint, c.Insecure = server.Endpoint, true
		storage, err := NewS3(c, temp)
		require.NoError(t, err)
		return storage
	}
	storage := open(S3Config{Bucket: s3test.Bucket, Prefix: "/one/"})
	require.NoError(t, storage.Probe(ctx))
	conform(t, storage)
	require.Empty(t, listed(t, open(S3Config{Bucket: s3test.Bucket})), "another prefix's blobs")
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)

	require.NoError(t, server.Client.RemoveObject(ctx, s3test.Bucket, "one/"+sumOf("code"), minio.RemoveObjectOptions{}))
	require.NoError(t, storage.Sweep(ctx, time.Now().Add(time.Hour)))
	_, err = storage.head(ctx, sumOf("code"), touchSuffix)
	requireErrorCode(t, api.ErrorNotFound, err)

	require.ErrorContains(t, open(S3Config{Bucket: "absent"}).Probe(ctx), "does not exist")
	require.ErrorContains(t, open(S3Config{Bucket: s3test.Bucket, AccessKey: "a", SecretKey: "b"}).Probe(ctx), "refuses the keys")
}

func TestS3ConfigNamesEveryMistake(t *testing.T) {
	for _, endpoint := range []string{"", "https://s3.example"} {
		err := S3Config{Endpoint: endpoint, AccessKey: "alone"}.Validate()
		for _, cause := range []string{"endpoint", "bucket", "secret_key"} {
			require.ErrorContains(t, err, cause)
		}
	}
}

func TestCollector(t *testing.T) {
	dir, start := t.TempDir(), time.Now()
	storage, err := newFolder(dir)
	require.NoError(t, err)
	touch := func(name string, minute time.Duration) {
		require.NoError(t, storage.Put(t.Context(), sumOf(name), strings.NewReader(name)))
		require.NoError(t, os.Chtimes(filepath.Join(dir, sumOf(name)), start, start.Add(minute*time.Minute)))
	}
	used, lastMoment := map[string]bool{sumOf("used"): true, sumOf("dropped"): true}, func() {}
	var doubt error
	collector := Collector{Storage: storage, Grace: time.Hour, Used: func(_ context.Context, thorough bool) (map[string]bool, error) {
		if thorough {
			lastMoment()
		}
		return used, doubt
	}}
	pass := func(minute time.Duration, left ...string) {
		t.Helper()
		_, err := collector.Collect(t.Context(), start.Add(minute*time.Minute))
		require.Equal(t, doubt, err)
		for i, name := range left {
			left[i] = sumOf(name)
		}
		require.ElementsMatch(t, left, listed(t, storage))
	}
	for _, name := range []string{"used", "dropped", "orphan", "touched", "adopted"} {
		touch(name, -1000)
	}
	pass(0, "used", "dropped", "orphan", "touched", "adopted")
	delete(used, sumOf("dropped"))
	pass(59, "used", "dropped", "orphan", "touched", "adopted")
	lastMoment = func() {
		touch("touched", 61)
		used[sumOf("adopted")] = true
	}
	pass(61, "used", "dropped", "touched", "adopted")
	lastMoment = func() {}
	pass(120, "used", "touched", "adopted")
	doubt = errors.New("the store is out of reach")
	pass(500, "used", "touched", "adopted")
	doubt = nil
	pass(501, "used", "touched", "adopted")
	pass(562, "used", "adopted")
}
