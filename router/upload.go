package router

import (
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"time"
)

// upload streams a request body to the function while the reply is being read,
// because a function may answer before it has read everything.
type upload struct {
	// consumed is set once the caller's whole body has been read, before the last of it is sent on.
	consumed atomic.Bool
	// failed is set if the caller's body was at fault.
	failed atomic.Pointer[failure]
	// reading is set while the caller is waited for, and waited sums the earlier such times.
	reading atomic.Bool
	waited  atomic.Int64

	done chan struct{}
	sent bool // the function was sent all of it; read after done
}

func startUpload(conn net.Conn, body io.Reader, length, limit int64) *upload {
	u := &upload{done: make(chan struct{})}
	go func() {
		defer close(u.done)
		if failed := u.copy(conn, body, length, limit); failed != nil {
			u.failed.Store(failed)
			// The function sees a broken request, never a short one that looks whole.
			_ = conn.Close()
		}
	}()
	return u
}

func (u *upload) copy(conn net.Conn, body io.Reader, length, limit int64) *failure {
	// Room on both sides of the data lets a chunk be framed in place and sent in one write.
	const margin = 16
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	if length >= 0 {
		body = io.LimitReader(body, length)
	}
	for total := int64(0); ; {
		n, err := u.read(body, buffer[margin:bufferSize-margin])
		total += int64(n)
		last := total == length || length < 0 && err == io.EOF
		if total > limit {
			return errBodyTooLarge
		}
		if err != nil && !last {
			return bodyFailure(err)
		}
		u.consumed.Store(last)
		piece := buffer[margin : margin+n]
		if length < 0 && n > 0 {
			size := strconv.FormatInt(int64(n), 16) + "\r\n"
			piece = append(buffer[margin-len(size):margin+n], "\r\n"...)
			copy(piece, size)
		}
		if length < 0 && last {
			piece = append(piece, "0\r\n\r\n"...)
		}
		// A failed write is for the reader of the reply to judge.
		if _, err := conn.Write(piece); err != nil || last {
			u.sent = err == nil
			return nil
		}
	}
}

func (u *upload) read(body io.Reader, buffer []byte) (int, error) {
	start := time.Now()
	u.reading.Store(true)
	n, err := body.Read(buffer)
	u.waited.Add(int64(time.Since(start)))
	u.reading.Store(false)
	return n, err
}

// slowCaller reports whether a timeout may be the caller's doing. u may be nil.
func (u *upload) slowCaller(timeout time.Duration) bool {
	return u != nil && (u.reading.Load() || time.Duration(u.waited.Load()) > timeout/2)
}

// delivered is asked once the reply has ended, and never waits for the caller.
func (u *upload) delivered(conn net.Conn) bool {
	if !u.consumed.Load() || conn.SetWriteDeadline(time.Now()) != nil {
		return false
	}
	<-u.done
	return u.sent
}
