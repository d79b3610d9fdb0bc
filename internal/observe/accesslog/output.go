package accesslog

import (
	"io"
	"os"
	"sync/atomic"
)

// Stdout is the path that stands for standard output.
const Stdout = "stdout"

// Open returns standard output, or appends to a file.
func Open(path string) (io.WriteCloser, error) {
	if path == Stdout {
		return unclosed{os.Stdout}, nil
	}
	f := &rotatable{path: path}
	return f, f.open()
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// rotatable starts a new file when the old one has been moved or deleted.
type rotatable struct {
	path string
	// file is atomic because Close may come during a Write that is stuck.
	file   atomic.Pointer[os.File]
	opened os.FileInfo
}

func (r *rotatable) open() error {
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	if old := r.file.Swap(file); old != nil {
		_ = old.Close() // its writes have reported their errors
	}
	r.opened, err = file.Stat()
	return err
}

func (r *rotatable) Write(data []byte) (int, error) {
	if named, err := os.Stat(r.path); err != nil || !os.SameFile(named, r.opened) {
		if err := r.open(); err != nil {
			return 0, err
		}
	}
	return r.file.Load().Write(data)
}

func (r *rotatable) Close() error { return r.file.Load().Close() }
