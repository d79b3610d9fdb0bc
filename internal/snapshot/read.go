package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// PutFunc takes an archive's content.
type PutFunc func(ctx context.Context, sum string, content io.Reader) error

// Reader is a file that has been read as far as its archives, so that it can be
// refused before they are sent. It is known to be whole only after Finish.
type Reader struct {
	Snapshot
	zipped     *gzip.Reader
	tar        *tar.Reader
	runningSum *runningSum
}

var (
	errNotSnapshot = invalid("this is not a Bivy snapshot")
	errCutShort    = invalid("the snapshot is cut short")
)

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorInvalidArgument, format, args...)
}

func damaged(format string, args ...any) error {
	return invalid("the snapshot is damaged: "+format, args...)
}

func unreadable(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return damaged("%.300v", err)
}

// NewReader reads the header and the objects.
func NewReader(from io.Reader) (*Reader, error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return nil, errNotSnapshot
	}
	r := &Reader{zipped: zipped, tar: tar.NewReader(zipped), runningSum: newRunningSum()}
	count, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	for range count {
		if err := r.readObject(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Reader) readHeader() (objects int, err error) {
	entry, err := r.tar.Next()
	if err != nil || entry.Name != headerName {
		return 0, errNotSnapshot
	}
	data, err := r.readJSON(entry)
	if err != nil {
		return 0, err
	}
	// Another format may give any other field another type.
	var h header
	err = json.Unmarshal(data, &h)
	if h.Format > formatVersion {
		return 0, invalid("the snapshot has format %d, but this Bivy reads format %d: upgrade Bivy", h.Format, formatVersion)
	}
	if err != nil || h.Format != formatVersion {
		return 0, errNotSnapshot
	}
	r.Snapshot = Snapshot{Release: h.Release, SavedAt: h.SavedAt, Revision: h.Revision}
	return h.Objects, checkCount(h.Objects)
}

func (r *Reader) readJSON(entry *tar.Header) ([]byte, error) {
	if entry.Size > maxJSONSize {
		return nil, api.Errorf(api.ErrorSizeLimitExceeded, "%.300q in the snapshot has over %d KiB", entry.Name, maxJSONSize>>10)
	}
	data := make([]byte, entry.Size)
	if _, err := io.ReadFull(r.tar, data); err != nil {
		return nil, unreadable(err)
	}
	return data, r.runningSum.add(data)
}

func (r *Reader) readObject() error {
	entry, err := r.tar.Next()
	if err != nil {
		return unreadable(err)
	}
	path, isObject := strings.CutPrefix(entry.Name, objectsFolder)
	if !isObject {
		return damaged("%.300q stands where an object should", entry.Name)
	}
	data, err := r.readJSON(entry)
	if err != nil {
		return err
	}
	kind, _, _ := strings.Cut(path, "/")
	o := api.Kind(kind).New()
	if o == nil {
		return r.notUnderstood(entry, errors.New("unknown kind"))
	}
	// A setting of a later release must not be dropped in silence.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(o); err != nil {
		return r.notUnderstood(entry, err)
	}
	if key := api.KeyOf(o); objectName(key) != entry.Name {
		return damaged("%.300q holds %.300s", entry.Name, key)
	}
	r.Objects = append(r.Objects, o)
	return nil
}

func (r *Reader) notUnderstood(entry *tar.Header, err error) error {
	return invalid("the snapshot is damaged, or Bivy %.40q saved what this release does not know: %.300q: %.300v", r.Release, entry.Name, err)
}

// Finish hands each archive to put, and checks the rest of the file.
func (r *Reader) Finish(ctx context.Context, put PutFunc) error {
	users := r.Archives()
	for _, sum := range slices.Sorted(maps.Keys(users)) {
		entry, err := r.tar.Next()
		if err != nil {
			return unreadable(err)
		}
		if entry.Name != archivesFolder+sum {
			return damaged("the archive %.80s of %.300s is missing", sum, users[sum])
		}
		if entry.Size > api.MaxArchiveSize {
			return api.Errorf(api.ErrorSizeLimitExceeded, "the archive of %.300s has over %d MiB", users[sum], api.MaxArchiveSize>>20)
		}
		if err := r.readArchive(ctx, sum, put); err != nil {
			return err
		}
	}
	return r.readEnd()
}

// watchedReader tells a fault of the file from one of whoever reads it.
type watchedReader struct {
	io.Reader
	fault error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.fault = err
	}
	return n, err
}

func (r *Reader) readArchive(ctx context.Context, sum string, put PutFunc) error {
	digest := sha256.New()
	content := &watchedReader{Reader: io.TeeReader(r.tar, digest)}
	err := put(ctx, sum, content)
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	switch {
	case content.fault != nil:
		return unreadable(content.fault)
	case api.HasCode(err, api.ErrorChecksumFail), err == nil && api.SHA256(digest.Sum(nil)).Sum != sum:
		return damaged("the archive %.80s does not match its checksum", sum)
	}
	return err
}

func (r *Reader) readEnd() error {
	want := r.runningSum.checksum()
	entry, err := r.tar.Next()
	if err != nil {
		return unreadable(err)
	}
	if entry.Name != endName {
		return damaged("%.300q stands where the end marker should", entry.Name)
	}
	data, err := r.readJSON(entry)
	if err != nil {
		return err
	}
	var marker end
	if json.Unmarshal(data, &marker) != nil || marker.Checksum != want {
		return damaged("the objects do not match their checksum")
	}
	if _, err = r.tar.Next(); errors.Is(err, io.EOF) {
		// gzip compares its own checksum when it reaches the end.
		_, err = io.ReadFull(r.zipped, make([]byte, 1))
	}
	switch {
	case err == nil:
		return damaged("it goes on after the end marker")
	case errors.Is(err, io.EOF):
		return nil
	}
	return unreadable(err)
}
