package front

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// response is the http.ResponseWriter of a plain request. Writes to out go
// unchecked where a later one follows, since a bufio.Writer keeps its first error.
type response struct {
	conn   *conn
	out    *bufio.Writer
	header http.Header
	progress
}

type progress struct {
	headOnly    bool
	status      int   // 0 until the final one is written
	length      int64 // the Content-Length, or -1 without one
	written     int64 // counts refused writes too, so that a reply with a gap never looks whole
	headEnded   bool
	chunked     bool
	last        bool // the connection closes after this reply
	hasDeadline bool
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

func (r *response) reset(headOnly bool) {
	clear(r.header)
	r.progress = progress{headOnly: headOnly, length: -1}
}

func (r *response) Header() http.Header { return r.header }

// WriteHeader leaves the head open, because the framing depends on whether a body follows.
func (r *response) WriteHeader(status int) {
	if r.status != 0 {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid status %d", status))
	}
	b := strconv.AppendInt(append(r.out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	b = append(append(append(b, ' '), http.StatusText(status)...), "\r\n"...)
	for name, values := range r.header {
		switch {
		case name == "Content-Length", name == "Transfer-Encoding", name == "Connection":
		case name == "Content-Type" && status == http.StatusNotModified:
		default:
			b = appendField(b, name, values)
		}
	}
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		_, _ = r.out.Write(append(b, "\r\n"...))
		_ = r.flush()
		return
	}
	r.status = status
	if _, set := r.header["Date"]; !set {
		b = append(time.Now().UTC().AppendFormat(append(b, "Date: "...), http.TimeFormat), "\r\n"...)
	}
	if given := r.header["Content-Length"]; len(given) > 0 && r.hasBody() {
		if length, err := strconv.ParseUint(given[0], 10, 63); err == nil {
			r.length = int64(length)
			b = appendField(b, "Content-Length", given[:1])
		}
	}
	if r.last = r.conn.server.stopping.Err() != nil || httpguts.HeaderValuesContainsToken(r.header["Connection"], "close"); r.last {
		b = append(b, "Connection: close\r\n"...)
	}
	_, _ = r.out.Write(b)
}

// appendField drops a field with an invalid name, and so any with http.TrailerPrefix.
func appendField(b []byte, name string, values []string) []byte {
	if !httpguts.ValidHeaderFieldName(name) {
		return b
	}
	for _, value := range values {
		b = append(append(b, name...), ": "...)
		b = append(append(b, lineBreaks.Replace(value)...), "\r\n"...)
	}
	return b
}

func (r *response) hasBody() bool {
	return r.status >= http.StatusOK && r.status != http.StatusNoContent && r.status != http.StatusNotModified
}

func (r *response) endHead(bodyMayFollow bool) {
	if r.headEnded {
		return
	}
	r.WriteHeader(http.StatusOK)
	r.headEnded = true
	switch {
	case r.length >= 0 || r.headOnly || !r.hasBody():
		_, _ = r.out.WriteString("\r\n")
	case bodyMayFollow:
		r.chunked = true
		_, _ = r.out.WriteString("Transfer-Encoding: chunked\r\n\r\n")
	default:
		_, _ = r.out.WriteString("Content-Length: 0\r\n\r\n")
	}
}

func (r *response) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.written += int64(len(p))
	switch {
	case len(p) == 0:
		return 0, nil
	case !r.hasBody():
		return 0, http.ErrBodyNotAllowed
	case r.length >= 0 && r.written > r.length:
		return 0, http.ErrContentLength
	case r.headOnly:
		return len(p), nil
	}
	r.endHead(true)
	if !r.chunked {
		n, err := r.out.Write(p)
		return n, r.check(err)
	}
	_, _ = r.out.Write(append(strconv.AppendInt(r.out.AvailableBuffer(), int64(len(p)), 16), "\r\n"...))
	n, _ := r.out.Write(p)
	_, err := r.out.WriteString("\r\n")
	return n, r.check(err)
}

func (r *response) Flush() { _ = r.FlushError() }

func (r *response) FlushError() error {
	r.endHead(true)
	return r.flush()
}

func (r *response) flush() error { return r.check(r.out.Flush()) }

// check ends the request's context after a failed write, as net/http does.
func (r *response) check(err error) error {
	if err != nil {
		r.conn.cancel()
	}
	return err
}

func (r *response) SetWriteDeadline(deadline time.Time) error {
	r.hasDeadline = true
	return r.conn.socket.SetWriteDeadline(deadline)
}

// SetReadDeadline and EnableFullDuplex have nothing to do, since the body is in memory.
func (r *response) SetReadDeadline(time.Time) error { return nil }
func (r *response) EnableFullDuplex() error         { return nil }

// finish sends the rest of the reply, and reports whether another may follow.
func (r *response) finish() bool {
	r.endHead(false)
	if r.chunked {
		b := append(r.out.AvailableBuffer(), "0\r\n"...)
		for name, values := range r.header {
			if name, isTrailer := strings.CutPrefix(name, http.TrailerPrefix); isTrailer {
				b = appendField(b, name, values)
			}
		}
		_, _ = r.out.Write(append(b, "\r\n"...))
	}
	if r.flush() != nil || r.hasDeadline && r.SetWriteDeadline(time.Time{}) != nil {
		return false
	}
	return !r.last && (r.length < 0 || r.written == r.length || r.headOnly)
}
