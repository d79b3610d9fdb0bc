package workerapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// PreambleMark is the first byte of a Preamble. No HTTP request starts with it.
const PreambleMark = 0x01

// Preamble asks a worker for one of an instance's slots. The caller sends
// nothing more until it has read the one-byte Verdict.
type Preamble struct {
	Token    string
	Instance string
	// Wait queues for a slot, first in first out, instead of being told Busy.
	Wait bool
}

// Verdict is the worker's answer to a Preamble.
type Verdict byte

// The verdicts. After Admitted, the connection speaks HTTP/1.1 with the runtime.
const (
	Admitted Verdict = 'A'
	Busy     Verdict = 'B'
	Denied   Verdict = 'D'
	Gone     Verdict = 'G'
)

// The refusals that DialSlot returns.
var (
	ErrBusy   = errors.New("the instance has no free slot")
	ErrDenied = errors.New("the worker refused the token")
	ErrGone   = errors.New("the instance is stopping or gone")
)

func (p Preamble) line() []byte {
	return fmt.Appendf(nil, "%c%s %s %t\n", PreambleMark, p.Token, p.Instance, p.Wait)
}

// ParsePreamble reads a whole line, from PreambleMark to the newline.
func ParsePreamble(line []byte) (Preamble, error) {
	fields := strings.Fields(string(line))
	if len(fields) < 3 || line[0] != PreambleMark {
		return Preamble{}, errors.New("malformed preamble")
	}
	return Preamble{Token: fields[0][1:], Instance: fields[1], Wait: fields[2] == "true"}, nil
}

// The keep-alive finds a node that vanished while a call or a wait was open.
var slotDialer = net.Dialer{
	Timeout:         3 * time.Second,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
}

// DialSlot takes a slot, which closing the connection gives back. After an
// error, no call has reached the function.
// The connection is a SecureConn, unless config is nil.
func DialSlot(ctx context.Context, address string, config *tls.Config, p Preamble) (net.Conn, error) {
	conn, err := slotDialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if config != nil {
		conn = SecureConn{tls.Client(conn, config)}
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = handshake(conn, p)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func handshake(conn net.Conn, p Preamble) error {
	if _, err := conn.Write(p.line()); err != nil {
		return err
	}
	var verdict [1]byte
	if _, err := io.ReadFull(conn, verdict[:]); err != nil {
		return err
	}
	switch Verdict(verdict[0]) {
	case Admitted:
		return nil
	case Busy:
		return ErrBusy
	case Gone:
		return ErrGone
	default:
		return ErrDenied
	}
}
