package program

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"
)

const downloadTimeout = 10 * time.Minute

// Tar is the running program as a tar file, which keeps it executable and
// costs a node no decompression. It stays open, in case it is replaced on disk.
type Tar struct {
	file            *os.File
	size            int64
	header, trailer []byte
	sum             string
}

// OpenTar reads the running program once, for its checksum.
func OpenTar() (*Tar, error) {
	file, err := openOwn()
	if err != nil {
		return nil, err
	}
	t := &Tar{file: file}
	if err := t.measure(); err != nil {
		_ = file.Close()
		return nil, err
	}
	return t, nil
}

// SHA256 is the tar file's checksum, in hex.
func (t *Tar) SHA256() string { return t.sum }

// Close lets go of the program's file.
func (t *Tar) Close() error { return t.file.Close() }

// measure leaves out times and owners, so that equal binaries have equal sums.
func (t *Tar) measure() error {
	const block = 512
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	var header bytes.Buffer
	if err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "bivy", Mode: 0o755, Size: info.Size()}); err != nil {
		return err
	}
	t.size, t.header = info.Size(), header.Bytes()
	t.trailer = make([]byte, -t.size&(block-1)+2*block)
	hash := sha256.New()
	_, err = io.Copy(hash, t.reader())
	t.sum = hex.EncodeToString(hash.Sum(nil))
	return err
}

func (t *Tar) reader() io.Reader {
	return io.MultiReader(bytes.NewReader(t.header), io.NewSectionReader(t.file, 0, t.size), bytes.NewReader(t.trailer))
}

func (t *Tar) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(downloadTimeout)) // HTTP/1 always has deadlines
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Content-Length", strconv.FormatInt(t.size+int64(len(t.header)+len(t.trailer)), 10))
	if r.Method != http.MethodHead {
		_, _ = io.Copy(w, t.reader()) // the client's checksum shows a short copy
	}
}
