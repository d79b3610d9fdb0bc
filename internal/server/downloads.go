package server

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/bivyfn/bivy/jobspecs"
)

// DownloadsConfig is the downloads block: a listener from which Nomad clients
// fetch this binary. It is plain HTTP because Nomad's fetcher cannot be given a
// CA. The binary is no secret, and the job holds its checksum.
type DownloadsConfig struct {
	// Address is empty for no listener.
	Address string `hcl:"address,optional"`
}

func (c *DownloadsConfig) validate() error {
	if _, _, err := net.SplitHostPort(c.Address); err != nil && c.Address != "" {
		return fmt.Errorf("downloads.address: %q is not a host:port", c.Address)
	}
	return nil
}

// startDownloads makes allocations fetch this binary, unless workers.path names one on the nodes.
func (s *server) startDownloads(l *layer, platform *jobspecs.Platform) error {
	if s.config.Downloads.Address == "" {
		return nil
	}
	port, err := s.bind("downloads", s.config.Downloads.Address)
	if err != nil {
		return err
	}
	mux, release := http.NewServeMux(), func() {}
	if s.config.Workers.Path == "" {
		binary, err := openOwnBinary()
		if err != nil {
			_ = port.Close()
			return fmt.Errorf("reading the binary to serve to workers: %w", err)
		}
		release = func() { _ = binary.file.Close() } // only read
		path := "/bivy-" + binary.sum + ".tar"
		mux.Handle("GET "+path, binary)
		platform.WorkerArtifact = &jobspecs.WorkerArtifact{URL: port.url() + path, SHA256: binary.sum}
	}
	l.run(func(ctx context.Context) error {
		defer release()
		// Nomad's own health checks cannot be given a CA either.
		return port.serve(ctx, s.withProbes(mux), s.log)
	})
	return nil
}

// ownBinary is the running program as a tar file, which keeps it executable and
// costs a node no decompression. It stays open, in case it is replaced on disk.
type ownBinary struct {
	file            *os.File
	size            int64
	header, trailer []byte
	sum             string
}

func openOwnBinary() (*ownBinary, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	b := &ownBinary{file: file}
	if err := b.measure(); err != nil {
		_ = file.Close()
		return nil, err
	}
	return b, nil
}

// measure leaves out times and owners, so that equal binaries have equal sums.
func (b *ownBinary) measure() error {
	const block = 512
	info, err := b.file.Stat()
	if err != nil {
		return err
	}
	var header bytes.Buffer
	if err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "bivy", Mode: 0o755, Size: info.Size()}); err != nil {
		return err
	}
	b.size, b.header = info.Size(), header.Bytes()
	b.trailer = make([]byte, -b.size&(block-1)+2*block)
	hash := sha256.New()
	_, err = io.Copy(hash, b.reader())
	b.sum = hex.EncodeToString(hash.Sum(nil))
	return err
}

func (b *ownBinary) reader() io.Reader {
	return io.MultiReader(bytes.NewReader(b.header), io.NewSectionReader(b.file, 0, b.size), bytes.NewReader(b.trailer))
}

func (b *ownBinary) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const patience = 10 * time.Minute
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)) // HTTP/1 always has deadlines
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Content-Length", strconv.FormatInt(b.size+int64(len(b.header)+len(b.trailer)), 10))
	if r.Method != http.MethodHead {
		_, _ = io.Copy(w, b.reader()) // the client's checksum shows a short copy
	}
}
