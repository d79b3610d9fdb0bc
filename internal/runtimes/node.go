package runtimes

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

//go:embed node/*.js
var nodeFiles embed.FS

const (
	// nodeRefillDelay keeps a new spare from competing with the first call of
	// the function that took the last one.
	nodeRefillDelay = 50 * time.Millisecond
	nodeBootTimeout = time.Minute

	nodeWarmUpCalls = "GET /?a=1 HTTP/1.1\r\nHost: bivy\r\n\r\n" +
		"POST / HTTP/1.1\r\nHost: bivy\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}" +
		"GET / HTTP/1.1\r\nHost: bivy\r\nConnection: close\r\n\r\n"
)

// nodeHost runs each function in a process of its own, and keeps one started ahead.
type nodeHost struct {
	config Config
	node   string
	dir    string

	spares chan nodeSpare
	// waiting is received from by every Start that has no spare yet.
	waiting chan struct{}
	cancel  context.CancelFunc
	done    chan struct{}
}

type nodeSpare struct {
	process *nodeProcess
	err     error
}

func openNode(ctx context.Context, config Config) (Host, error) {
	node, err := childLookPath("node", config.Env)
	if err != nil {
		return nil, errors.New("node is not on the PATH of this Nomad client or image: install Node.js 18 or later " +
			"(https://nodejs.org/en/download, `apt install nodejs` or `brew install node`), or use an image that has it")
	}
	dir, err := nodeInstall(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("writing the Node.js runtime: %w", err)
	}
	h := &nodeHost{
		config: config, node: node, dir: dir,
		spares: make(chan nodeSpare), waiting: make(chan struct{}), done: make(chan struct{}),
	}
	first, err := h.boot(ctx)
	if err != nil {
		return nil, err
	}
	ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go h.supply(ctx, nodeSpare{process: first})
	return h, nil
}

// nodeInstall writes the runtime's files below parent, and returns their folder.
func nodeInstall(parent string) (string, error) {
	dir, err := installFiles(nodeFiles, "node", parent)
	if err != nil {
		return "", err
	}
	for name, text := range map[string]string{
		// Without this, a package.json further up would decide what kind of module ours are.
		"package.json": `{"type": "commonjs"}`,
		"warm.mjs":     `import "node:path"; export default async () => ({ status: 200, body: "warm" });`,
		"warm": `require("node:path"); module.exports = async ({ request }) =>
			({ status: 200, body: request.query.a ?? request.body, headers: { "X-Warm": "1" } });`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return "", err
		}
	}
	return filepath.EvalSymlinks(dir)
}

// supply offers one spare at a time until ctx ends. The next is started ahead
// only in a shared allocation, and otherwise when a Start asks for it.
func (h *nodeHost) supply(ctx context.Context, spare nodeSpare) {
	defer close(h.done)
	for {
		select {
		case h.spares <- spare:
		case <-ctx.Done():
			if spare.process != nil {
				spare.process.Stop()
			}
			return
		}
		var refill <-chan time.Time
		if h.config.Shared && spare.err == nil {
			refill = time.After(nodeRefillDelay)
		}
		select {
		case <-refill:
		case h.waiting <- struct{}{}:
		case <-ctx.Done():
			return
		}
		spare.process, spare.err = h.boot(ctx)
	}
}

// boot starts a process and takes it through a load and some calls, so that V8
// has compiled those paths before a caller waits on them.
func (h *nodeHost) boot(ctx context.Context) (*nodeProcess, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeBootTimeout)
	defer cancel()
	p, err := startNodeProcess(h.node, h.dir, "", h.config)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", h.node, err)
	}
	stop := context.AfterFunc(ctx, p.kill)
	defer stop()
	if err := h.warmUp(ctx, p); err != nil {
		p.Stop()
		return nil, fmt.Errorf("%s could not run the runtime, which needs Node.js 18 or later: %s", h.node, api.AsError(err).Message)
	}
	return p, nil
}

func (h *nodeHost) warmUp(ctx context.Context, p *nodeProcess) error {
	p.awaitReady(ctx)
	for _, name := range []string{"warm.mjs", "warm"} {
		if err := p.load(ctx, Function{Request: FunctionLoadRequest{FilePath: filepath.Join(h.dir, name)}}); err != nil {
			return err
		}
	}
	ours, file, err := proc.SocketPair()
	if err != nil {
		return err
	}
	defer func() { _ = ours.Close() }()
	theirs, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		return err
	}
	if _, err := io.WriteString(ours, nodeWarmUpCalls); err != nil {
		_ = theirs.Close()
		return err
	}
	p.Serve(theirs)
	return errors.Join(ctx.Err(), p.Err())
}

// Start implements Host.
func (h *nodeHost) Start(ctx context.Context, f Function) (Process, error) {
	p, err := h.processFor(ctx, f)
	if err != nil {
		return nil, err
	}
	if err := p.load(ctx, f); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// processFor returns the spare, unless f sets a variable that Node reads as it starts.
func (h *nodeHost) processFor(ctx context.Context, f Function) (*nodeProcess, error) {
	if startVariables(f.Env, nodeStartPrefixes, h.config.Env) == nil {
		return h.take(ctx)
	}
	if !h.config.Shared {
		select {
		case unused := <-h.spares: // No other function will come for it.
			if unused.process != nil {
				unused.process.Stop()
			}
		default:
		}
	}
	// What NODE_OPTIONS imports may be in the package, and may read any variable.
	config, folder := h.config, f.Request.FilePath
	config.Env = slices.Clone(config.Env)
	for name, value := range f.Env {
		config.Env = append(config.Env, name+"="+value)
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		folder = filepath.Dir(folder)
	}
	p, err := startNodeProcess(h.node, h.dir, folder, config)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", h.node, err)
	}
	p.stdout.direct(f.Stdout)
	p.stderr.direct(f.Stderr)
	p.awaitReady(ctx)
	return p, nil
}

func (h *nodeHost) take(ctx context.Context) (*nodeProcess, error) {
	for {
		select {
		case spare := <-h.spares:
			if spare.err == nil && spare.process.Err() != nil {
				continue // It died while it waited, which is no fault of this function.
			}
			return spare.process, spare.err
		case <-h.waiting:
		case <-h.done:
			return nil, api.Errorf(api.ErrorUnavailable, "the Node.js runtime has been closed")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Close implements Host.
func (h *nodeHost) Close() {
	h.cancel()
	<-h.done
}
