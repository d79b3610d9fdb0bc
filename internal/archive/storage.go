package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bivyfn/bivy/api"
)

// Storage keeps archives under their SHA-256, in lower-case hex. A malformed
// sum gives api.ErrorInvalidArgument, and an unknown one api.ErrorNotFound.
type Storage interface {
	// Put verifies r against sum, and stores it durably or not at all. A blob
	// that is there already only has its time refreshed.
	Put(ctx context.Context, sum string, r io.Reader) error
	// Open returns a blob and its size.
	Open(ctx context.Context, sum string) (io.ReadCloser, int64, error)
	// Touch refreshes a blob's time, which holds off its collection.
	Touch(ctx context.Context, sum string) error
	Stat(ctx context.Context, sum string) (Blob, error)
	List(ctx context.Context) ([]Blob, error)
	// Delete takes an unknown sum as done.
	Delete(ctx context.Context, sum string) error
	// Sweep removes what interrupted writes left before a given time.
	Sweep(ctx context.Context, before time.Time) error
}

// Blob describes a stored archive.
type Blob struct {
	Sum      string
	Size     int64
	Modified time.Time
}

const partialPrefix = "partial-"

type folder string

// NewFolder returns a Storage in dir, which it creates.
func NewFolder(dir string) (Storage, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the folder for archives: %w", err)
	}
	return folder(dir), nil
}

func (f folder) Sweep(_ context.Context, before time.Time) error {
	files, err := os.ReadDir(string(f))
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), partialPrefix) {
			continue
		}
		if info, gone := file.Info(); gone == nil && info.ModTime().Before(before) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(f), file.Name())))
		}
	}
	return err
}

func checksum(sum string) api.Checksum { return api.Checksum{Type: api.ChecksumSHA256, Sum: sum} }

func validateSum(sum string) error {
	if !checksum(sum).Valid() {
		return invalid("%.80q is not a sha256 checksum of 64 lower-case hex digits", sum)
	}
	return nil
}

func (f folder) path(sum string) (string, error) {
	if err := validateSum(sum); err != nil {
		return "", err
	}
	return filepath.Join(string(f), sum), nil
}

func notFound(err error, sum string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return api.Errorf(api.ErrorNotFound, "no archive has the checksum %s", checksum(sum))
	}
	return err
}

func (f folder) Put(ctx context.Context, sum string, r io.Reader) error {
	path, err := f.path(sum)
	if err != nil {
		return err
	}
	r = &source{ctx: ctx, reader: r}
	if f.Touch(ctx, sum) == nil {
		return copyVerified(io.Discard, r, checksum(sum))
	}
	partial, err := os.CreateTemp(string(f), partialPrefix)
	if err != nil {
		return err
	}
	if err = copyVerified(partial, r, checksum(sum)); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		_ = os.Remove(partial.Name()) // Sweep removes what this misses
		return err
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f folder) Open(_ context.Context, sum string) (io.ReadCloser, int64, error) {
	path, err := f.path(sum)
	if err != nil {
		return nil, 0, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, notFound(err, sum)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func (f folder) Touch(_ context.Context, sum string) error {
	path, err := f.path(sum)
	if err != nil {
		return err
	}
	return notFound(os.Chtimes(path, time.Time{}, time.Now()), sum)
}

func (f folder) Stat(_ context.Context, sum string) (Blob, error) {
	path, err := f.path(sum)
	if err != nil {
		return Blob{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Blob{}, notFound(err, sum)
	}
	return Blob{sum, info.Size(), info.ModTime()}, nil
}

func (f folder) List(context.Context) ([]Blob, error) {
	files, err := os.ReadDir(string(f))
	if err != nil {
		return nil, err
	}
	var blobs []Blob
	for _, file := range files {
		info, err := file.Info()
		if errors.Is(err, fs.ErrNotExist) || !checksum(file.Name()).Valid() {
			continue
		}
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, Blob{file.Name(), info.Size(), info.ModTime()})
	}
	return blobs, nil
}

func (f folder) Delete(_ context.Context, sum string) error {
	path, err := f.path(sum)
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
