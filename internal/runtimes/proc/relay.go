package proc

import (
	"cmp"
	"io"
	"net"
	"time"
)

// Relay copies both ways between a caller and a server, which Linux does by splicing where
// it can. The end of one direction is passed on as a half-close, and the other goes on.
// Any error just ends a direction, which both sides see. The owner closes the connections.
type Relay struct {
	Caller, Server net.Conn
	// Linger is how long the copying may go on after WindDown.
	Linger time.Duration

	// These, if set, are used in place of the connections, as when some bytes are in a buffer already.
	FromCaller, FromServer io.Reader
	ToServer               io.Writer
	// UploadFailed, if set, is called in place of discarding what the caller goes on to send.
	UploadFailed func(error)

	uploaded, downloaded chan struct{}
}

// Start begins to copy. The owner must call Finish.
func (r *Relay) Start() {
	r.uploaded, r.downloaded = make(chan struct{}), make(chan struct{})
	go r.upload()
	go r.download()
}

func (r *Relay) upload() {
	defer close(r.uploaded)
	defer closeWrite(r.Server)
	from := cmp.Or[io.Reader](r.FromCaller, r.Caller)
	switch _, err := io.Copy(cmp.Or[io.Writer](r.ToServer, r.Server), from); {
	case err == nil:
	case r.UploadFailed != nil:
		r.UploadFailed(err)
	default:
		// The server may have answered without reading everything, and a reset would overtake that answer.
		_, _ = io.Copy(io.Discard, from)
	}
}

func (r *Relay) download() {
	defer close(r.downloaded)
	defer closeWrite(r.Caller)
	if _, err := io.Copy(r.Caller, cmp.Or[io.Reader](r.FromServer, r.Server)); err != nil {
		_ = r.Server.Close() // so that the server's writes fail
	}
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

// Uploaded is closed when nothing more goes to the server.
func (r *Relay) Uploaded() <-chan struct{} { return r.uploaded }

// Downloaded is closed when nothing more goes to the caller.
func (r *Relay) Downloaded() <-chan struct{} { return r.downloaded }

// WindDown gives what is still under way the time of Linger to arrive.
func (r *Relay) WindDown() {
	// These fail only for a connection that is closed already.
	deadline := time.Now().Add(r.Linger)
	_ = r.Caller.SetDeadline(deadline)
	_ = r.Server.SetDeadline(deadline)
}

// Finish winds down, and waits until both directions have ended.
func (r *Relay) Finish() {
	r.WindDown()
	<-r.uploaded
	<-r.downloaded
}
