package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
)

// OpenFunc returns an archive and its size.
type OpenFunc func(ctx context.Context, sum string) (io.ReadCloser, int64, error)

type writer struct {
	tar        *tar.Writer
	time       time.Time
	runningSum *runningSum
}

// Write streams the snapshot. What it has written before an error is never a valid file.
func (s *Snapshot) Write(ctx context.Context, to io.Writer, open OpenFunc) error {
	if err := checkCount(len(s.Objects)); err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // fails only for an unknown level
	w := writer{tar.NewWriter(zipped), s.SavedAt, newRunningSum()}
	if err := w.json(headerName, header{formatVersion, s.Release, s.SavedAt, s.Revision, len(s.Objects)}); err != nil {
		return err
	}
	for _, o := range s.Objects {
		if err := w.json(objectName(api.KeyOf(o)), o); err != nil {
			return err
		}
	}
	users := s.Archives()
	for _, sum := range slices.Sorted(maps.Keys(users)) {
		if err := w.archive(ctx, sum, open); err != nil {
			return fmt.Errorf("the archive %s of %s: %w", sum, users[sum], err)
		}
	}
	if err := w.json(endName, end{w.runningSum.checksum()}); err != nil {
		return err
	}
	if err := w.tar.Close(); err != nil {
		return err
	}
	return zipped.Close()
}

func (w writer) begin(name string, size int64) error {
	return w.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.time})
}

func (w writer) json(name string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = w.runningSum.add(data)
	}
	if err == nil {
		err = w.begin(name, int64(len(data)))
	}
	if err == nil {
		_, err = w.tar.Write(data)
	}
	return err
}

func (w writer) archive(ctx context.Context, sum string, open OpenFunc) error {
	content, size, err := open(ctx, sum)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := w.begin(archivesFolder+sum, size); err != nil {
		return err
	}
	digest := sha256.New()
	if _, err := io.Copy(w.tar, io.TeeReader(content, digest)); err != nil {
		return err
	}
	if actual := api.SHA256(digest.Sum(nil)); actual.Sum != sum {
		return api.Errorf(api.ErrorChecksumFail, "what is stored has the checksum %s", actual)
	}
	return nil
}
