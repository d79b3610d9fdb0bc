package custom

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
)

// portOwner checks that a port's listener belongs to a process group.
type portOwner struct {
	group, port int

	mu sync.Mutex
	// While the link at descriptor names socket, the group still has the port.
	descriptor, socket string
	wildcard           bool
}

func (l *portOwner) verify() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if target, err := os.Readlink(l.descriptor); err == nil && target == l.socket {
		return nil
	}
	sockets, err := listenersOn(l.port)
	if err != nil {
		return fmt.Errorf("cannot tell whose the port is: %w", err)
	}
	if len(sockets) == 0 {
		return errors.New("nothing listens there")
	}
	held := descriptors(l.group)
	for socket := range sockets {
		if held[socket] == "" {
			return fmt.Errorf("%w, outside the command's process group", errPortTaken)
		}
	}
	for socket, address := range sockets {
		l.descriptor, l.socket = held[socket], socket
		l.wildcard = l.wildcard || address.IsUnspecified()
	}
	return nil
}

// exposed reports whether the verified listener takes connections from other hosts.
func (l *portOwner) exposed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wildcard
}

// listenersOn finds the sockets that a connection to 127.0.0.1:port may
// reach, by the names that descriptors' links give them.
func listenersOn(port int) (map[string]net.IP, error) {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	v4, err := system.NetTCP() //nolint:staticcheck // netlink is faster, but this is read only when a server starts or loses its port
	if err != nil {
		return nil, err
	}
	v6, err := system.NetTCP6() //nolint:staticcheck // as above
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	const listening = 0x0A // Linux's TCP_LISTEN
	sockets := map[string]net.IP{}
	for _, s := range append(v4, v6...) {
		if s.St == listening && s.LocalPort == uint64(port) && (s.LocalAddr.IsUnspecified() || s.LocalAddr.String() == "127.0.0.1") {
			sockets[fmt.Sprintf("socket:[%d]", s.Inode)] = s.LocalAddr
		}
	}
	return sockets, nil
}

// descriptors maps what a process group has open to a link that names it.
// procfs reads only all of a process's links, which is too slow to do for each connection.
func descriptors(group int) map[string]string {
	held := map[string]string{}
	processes, _ := procfs.AllProcs()
	for _, p := range processes {
		if pgid, err := syscall.Getpgid(p.PID); err != nil || pgid != group {
			continue
		}
		descriptors, _ := p.FileDescriptors() // a process that has ended holds nothing
		for _, descriptor := range descriptors {
			link := fmt.Sprintf("%s/%d/fd/%d", procfs.DefaultMountPoint, p.PID, descriptor)
			if target, err := os.Readlink(link); err == nil {
				held[target] = link
			}
		}
	}
	return held
}
