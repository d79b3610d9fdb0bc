package worker

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
)

// packages keeps one unpacked copy of an archive for as long as an instance uses it.
type packages struct {
	dir string
	// prepare is the runtime's, and may be nil.
	prepare func(dir string) error
	log     hclog.Logger

	mu     sync.Mutex
	bySum  map[api.Checksum]*unpacked
	serial int
}

type unpacked struct {
	sum api.Checksum
	// dir is never reused, so its removal cannot race with a later fetch.
	dir    string
	users  int
	cancel context.CancelFunc
	// path and err are set when done is closed.
	done chan struct{}
	path string
	err  error
}

func newPackages(dir string, prepare func(dir string) error, log hclog.Logger) (*packages, error) {
	// A task that Nomad restarts finds the files of its last run.
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	return &packages{dir: dir, prepare: prepare, log: log, bySum: map[api.Checksum]*unpacked{}}, os.MkdirAll(dir, 0o755)
}

// acquire starts or joins a fetch, which lasts until its last user releases it.
func (p *packages) acquire(ctx context.Context, a api.Archive) *unpacked {
	p.mu.Lock()
	defer p.mu.Unlock()
	u := p.bySum[a.Checksum]
	if u == nil {
		p.serial++
		u = &unpacked{sum: a.Checksum, dir: filepath.Join(p.dir, strconv.Itoa(p.serial)), done: make(chan struct{})}
		ctx, u.cancel = context.WithCancel(ctx)
		p.bySum[u.sum] = u
		go func() {
			defer close(u.done)
			if u.path, u.err = p.install(ctx, a, u.dir); u.err != nil {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.forget(u)
			}
		}()
	}
	u.users++
	return u
}

// forget needs p.mu.
func (p *packages) forget(u *unpacked) {
	if p.bySum[u.sum] == u {
		delete(p.bySum, u.sum)
	}
}

func (p *packages) release(u *unpacked) {
	p.mu.Lock()
	u.users--
	last := u.users == 0
	if last {
		p.forget(u)
	}
	p.mu.Unlock()
	if !last {
		return
	}
	u.cancel()
	<-u.done
	if err := os.RemoveAll(u.dir); err != nil {
		p.log.Warn("cannot remove a package's folder", "error", err)
	}
}

// wait returns the package's folder or, if it is one file, that file.
func (u *unpacked) wait(ctx context.Context) (string, error) {
	select {
	case <-u.done:
		return u.path, u.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (p *packages) install(ctx context.Context, a api.Archive, dir string) (string, error) {
	file := dir + ".archive"
	if err := archive.Fetch(ctx, a, file); err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(file) }() // at worst it goes with the allocation
	if err := archive.Unpack(ctx, file, dir); err != nil {
		if api.HasCode(err, api.ErrorInvalidArgument) || api.HasCode(err, api.ErrorSizeLimitExceeded) {
			err = api.Errorf(api.ErrorLoadFailed, "%s", api.AsError(err).Message)
		}
		return "", err
	}
	if p.prepare != nil {
		if err := p.prepare(dir); err != nil {
			return "", api.Errorf(api.ErrorLoadFailed, "%v", err)
		}
	}
	entries, err := os.ReadDir(dir)
	if len(entries) == 1 && entries[0].Type().IsRegular() {
		return filepath.Join(dir, entries[0].Name()), err
	}
	return dir, err
}
