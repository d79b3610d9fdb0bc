package proc

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
)

// Handovers tracks the connections that have been sent to a process, until it reports each one closed.
// Its zero value is ready.
type Handovers struct {
	mu     sync.Mutex
	lastID uint64
	open   map[uint64]chan struct{}
}

// Begin names a connection. End closes the channel.
func (h *Handovers) Begin() (id uint64, ended <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open == nil {
		h.open = map[uint64]chan struct{}{}
	}
	h.lastID++
	h.open[h.lastID] = make(chan struct{})
	return h.lastID, h.open[h.lastID]
}

// End ignores an ID that is not open.
func (h *Handovers) End(id uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ended, ok := h.open[id]; ok {
		close(ended)
		delete(h.open, id)
	}
}

// SendConn writes a message with the descriptor of conn attached.
func SendConn(to *net.UnixConn, message []byte, conn net.Conn) error {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return fmt.Errorf("a %T has no descriptor", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		_, _, sendErr = to.WriteMsgUnix(message, syscall.UnixRights(int(fd)), nil)
	})
	return errors.Join(err, sendErr)
}
