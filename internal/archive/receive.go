package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"github.com/bivyfn/bivy/api"
)

// ErrUploadTooLarge refuses an archive that is being sent to a server.
var ErrUploadTooLarge = api.Errorf(api.ErrorSizeLimitExceeded, "an archive may have at most %d MiB", api.MaxArchiveSize>>20)

// Receive spools an archive in tempDir, verifies it, and refuses one that a worker
// could not unpack. It then puts the archive in storage, unless that is nil.
func Receive(ctx context.Context, storage Storage, tempDir string, sum api.Checksum, content io.Reader) error {
	file, err := os.CreateTemp(tempDir, "archive-")
	if err != nil {
		return err
	}
	defer func() { _ = errors.Join(file.Close(), os.Remove(file.Name())) }()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(content, api.MaxArchiveSize+1))
	if err != nil {
		return api.Errorf(api.ErrorUnavailable, "receiving the archive: %v", err)
	}
	if size > api.MaxArchiveSize {
		return ErrUploadTooLarge
	}
	if err := CompareSums(sum, hash.Sum(nil)); err != nil {
		return err
	}
	if err := Check(ctx, file.Name()); err != nil || storage == nil {
		return err
	}
	return storage.Put(ctx, sum.Sum, io.NewSectionReader(file, 0, size))
}

// CompareSums fails if a sender's checksum is not the content's SHA-256 digest.
func CompareSums(given api.Checksum, digest []byte) error {
	if actual := api.SHA256(digest); actual != given {
		return api.Errorf(api.ErrorChecksumFail, "the checksum given is %.80s, but the content has %s", given, actual)
	}
	return nil
}
