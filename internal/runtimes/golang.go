package runtimes

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/api"
)

// golangProgram is the file that a Go build makes.
const golangProgram = "bivy-go-function"

// golangHost starts each function's own server, so it has nothing to keep ready.
type golangHost struct{ env []string }

// Start implements Host.
func (h golangHost) Start(ctx context.Context, f Function) (Process, error) {
	program, err := golangFind(f.Request.FilePath)
	if err != nil {
		return nil, err
	}
	channel, peer, err := newChannel()
	if err != nil {
		return nil, err
	}
	process, err := h.launch(ctx, program, f, peer)
	_ = peer.Close()
	if err != nil {
		channel.close()
		return nil, err
	}
	p := &golangProcess{child: process, channel: channel}
	// A process that init started may hold the channel open after the function has gone.
	answered := make(chan struct{})
	defer close(answered)
	go func() {
		<-p.Done()
		// A program that refuses to load exits at once, and its reason may still be unread.
		select {
		case <-answered:
		case <-time.After(5 * time.Second):
		}
		channel.close()
	}()
	f.Env = nil // The process has it already.
	if err := channel.load(ctx, f); err != nil {
		return nil, p.abandon(ctx, err)
	}
	return p, nil
}

func golangFind(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	for _, program := range []string{filepath.Join(path, golangProgram), path} {
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Name() == golangProgram {
			return program, nil
		}
	}
	return "", api.Errorf(api.ErrorLoadFailed,
		"Go must be compiled by Bivy's default build: give it as `source`, not as `code`, and set no build command")
}

func (h golangHost) launch(ctx context.Context, program string, f Function, channel *os.File) (*child, error) {
	env := append(slices.Clone(h.env), "PWD="+filepath.Dir(program))
	for name, value := range f.Env {
		env = append(env, name+"="+value)
	}
	for {
		process, err := startChild(&exec.Cmd{
			Path: program, Dir: filepath.Dir(program), Env: env,
			Stdout: f.Stdout, Stderr: f.Stderr, ExtraFiles: []*os.File{channel},
		})
		if errors.Is(err, syscall.ENOEXEC) {
			return nil, api.Errorf(api.ErrorLoadFailed, "the package was built for another system or processor than this node's")
		}
		// A fork made while the package was unpacked holds the file open for writing until it execs.
		if !errors.Is(err, syscall.ETXTBSY) {
			return process, err
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Close implements Host.
func (h golangHost) Close() {}

type golangProcess struct {
	*child
	channel *channel
}

// Serve implements Process.
func (p *golangProcess) Serve(conn net.Conn) { p.channel.serve(conn) }

// abandon ends a process whose load failed, and returns the cause.
func (p *golangProcess) abandon(ctx context.Context, cause error) error {
	defer p.Stop()
	if !errors.Is(cause, errChannelClosed) {
		return cause
	}
	select {
	case <-p.Done():
		return api.Errorf(api.ErrorLoadFailed, "the program ended during init: %v", p.Err())
	case <-ctx.Done():
		return ctx.Err()
	}
}
