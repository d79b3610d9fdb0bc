package runtimes

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// binaryHold is how long output is held back, so that a quick failure can still be a 500.
const binaryHold = 100 * time.Millisecond

var errBinaryStopped = errors.New("stopped")

// binaryHost runs a program for each call. It has no process of its own.
type binaryHost struct {
	env  []string
	hold time.Duration
}

func openBinary(config Config) (Host, error) {
	return &binaryHost{env: config.Env, hold: binaryHold}, nil
}

// Start implements Host.
func (h *binaryHost) Start(ctx context.Context, f Function) (Process, error) {
	env := slices.Clone(h.env)
	for name, value := range f.Env {
		env = append(env, name+"="+value)
	}
	program, err := findBinaryProgram(ctx, f.Request, env)
	if err != nil {
		return nil, err
	}
	p := &binaryProcess{handler: &binaryHandler{program: program, env: env, hold: h.hold, stderr: f.Stderr, explain: f.ExplainExit}}
	if f.Stderr == nil {
		p.handler.stderr = io.Discard
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	return p, nil
}

// Close implements Host.
func (h *binaryHost) Close() {}

type binaryProcess struct {
	handler *binaryHandler
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// serving is read-locked by each Serve, so that Stop can wait for them.
	serving sync.RWMutex
}

// Serve implements Process.
func (p *binaryProcess) Serve(conn net.Conn) {
	p.serving.RLock()
	defer p.serving.RUnlock()
	stop := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	defer stop()

	closed := make(chan struct{})
	server := http.Server{
		Handler:     p.handler,
		ErrorLog:    log.New(p.handler.stderr, "bivy: ", 0),
		BaseContext: func(net.Listener) context.Context { return p.ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(closed)
			}
		},
	}
	// This returns at the second Accept, and leaves the connection being served.
	_ = server.Serve(&binaryListener{conn: conn})
	<-closed
}

func (p *binaryProcess) Done() <-chan struct{} { return p.ctx.Done() }
func (p *binaryProcess) Err() error            { return context.Cause(p.ctx) }
func (p *binaryProcess) PID() int              { return 0 }

// Stop implements Process.
func (p *binaryProcess) Stop() {
	p.cancel(errBinaryStopped)
	p.serving.Lock()
	defer p.serving.Unlock()
}

// binaryListener yields one connection.
type binaryListener struct {
	conn     net.Conn
	accepted bool
}

func (l *binaryListener) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *binaryListener) Close() error   { return nil }
func (l *binaryListener) Addr() net.Addr { return l.conn.LocalAddr() }
