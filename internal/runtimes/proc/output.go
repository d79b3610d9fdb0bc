package proc

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// pipeCapacity is the most that a pipe holds when its writer has gone.
const pipeCapacity = 1 << 20

// Output is our end of a pipe that a process writes to.
type Output struct {
	pipe *os.File
	// copying is held while the pipe is being read.
	copying sync.Mutex
}

// NewOutput also returns the process's end, which the caller passes on and closes.
func NewOutput() (*Output, *os.File, error) {
	r, w, err := os.Pipe()
	return &Output{pipe: r}, w, err
}

// CopyTo starts to copy, in pieces of at most size bytes. It reads on when w fails, since a full pipe would block the process.
func (o *Output) CopyTo(w io.Writer, size int) {
	o.copying.Lock()
	go func() {
		defer o.copying.Unlock()
		buffer := make([]byte, size)
		for {
			n, err := o.pipe.Read(buffer)
			if err != nil {
				break
			}
			_, _ = w.Write(buffer[:n])
		}
		o.drain(w, buffer)
	}()
}

func (o *Output) drain(w io.Writer, buffer []byte) {
	raw, err := o.pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for left := pipeCapacity; left > 0; {
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			_, _ = w.Write(buffer[:n])
			left -= n
		}
	})
}

// Close is for when the process has ended. It delivers what is in the pipe, and waits
// for no more: a daemon that left the process's group may hold the pipe open for ever.
func (o *Output) Close() error {
	_ = o.pipe.SetReadDeadline(time.Now())
	o.copying.Lock()
	defer o.copying.Unlock()
	return o.pipe.Close()
}
