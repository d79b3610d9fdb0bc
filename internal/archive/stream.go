package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/bivyfn/bivy/api"
)

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// source stops when its context ends, and tells its own failures from a writer's.
type source struct {
	ctx     context.Context
	reader  io.Reader
	explain func(error) error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if s.ctx.Err() != nil {
		return n, s.ctx.Err()
	}
	if err != nil && !errors.Is(err, io.EOF) && s.explain != nil {
		err = s.explain(err)
	}
	return n, err
}

func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, which would allocate their own buffers.
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}

func copyAndClose(f *os.File, r io.Reader) error {
	_, err := copyPooled(f, r)
	return errors.Join(err, f.Close())
}

// copyVerified copies an archive, and fails if it is too large or is not the one wanted.
func copyVerified(w io.Writer, r io.Reader, want api.Checksum) error {
	digest := sha256.New()
	n, err := copyPooled(io.MultiWriter(w, digest), io.LimitReader(r, api.MaxArchiveSize+1))
	if err != nil {
		return err
	}
	if n > api.MaxArchiveSize {
		return errTooLarge()
	}
	if got := api.SHA256(digest.Sum(nil)); got != want {
		return api.Errorf(api.ErrorChecksumFail, "the archive's checksum is %s, not %s", got, want)
	}
	return nil
}
