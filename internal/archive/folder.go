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
)

type folder string

// newFolder returns a Storage in dir, which it creates.
func newFolder(dir string) (Storage, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the folder for archives: %w", err)
	}
	return folder(dir), nil
}

func (f folder) path(sum string) (string, error) {
	if err := validateSum(sum); err != nil {
		return "", err
	}
	return filepath.Join(string(f), sum), nil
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
