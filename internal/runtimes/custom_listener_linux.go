package runtimes

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// customListener checks that a port's listener belongs to a process group.
type customListener struct {
	group, port int

	mu sync.Mutex
	// While the link at descriptor names socket, the group still has the port.
	descriptor, socket string
	wildcard           bool
}

func (l *customListener) verify() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if target, err := os.Readlink(l.descriptor); err == nil && target == l.socket {
		return nil
	}
	sockets, err := customListeners(l.port)
	if err != nil {
		return fmt.Errorf("cannot tell whose the port is: %w", err)
	}
	if len(sockets) == 0 {
		return errors.New("nothing listens there")
	}
	held := customDescriptors(l.group)
	for socket := range sockets {
		if held[socket] == "" {
			return fmt.Errorf("%w, outside the command's process group", errCustomPortTaken)
		}
	}
	for socket, address := range sockets {
		l.descriptor, l.socket = held[socket], socket
		l.wildcard = l.wildcard || address.IsUnspecified()
	}
	return nil
}

// exposed reports whether the verified listener takes connections from other hosts.
func (l *customListener) exposed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wildcard
}

// customListeners finds the sockets that a connection to 127.0.0.1:port may
// reach, by the names that descriptors' links give them.
func customListeners(port int) (map[string]netip.Addr, error) {
	sockets := map[string]netip.Addr{}
	if err := customReadListeners("/proc/net/tcp", port, sockets); err != nil {
		return nil, err
	}
	if err := customReadListeners("/proc/net/tcp6", port, sockets); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return sockets, nil
}

func customReadListeners(table string, port int, sockets map[string]netip.Addr) error {
	const localColumn, stateColumn, inodeColumn, listening = 1, 3, 9, "0A"
	file, err := os.Open(table)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	suffix := fmt.Sprintf(":%04X", port)
	rows := bufio.NewScanner(file)
	for rows.Scan() {
		row := strings.Fields(rows.Text())
		if len(row) <= inodeColumn || row[stateColumn] != listening {
			continue
		}
		if digits, ok := strings.CutSuffix(row[localColumn], suffix); ok {
			if address := customParseAddress(digits); address.IsUnspecified() || address.String() == "127.0.0.1" {
				sockets["socket:["+row[inodeColumn]+"]"] = address
			}
		}
	}
	return rows.Err()
}

// customParseAddress reads 32-bit words in hexadecimal, each in the machine's byte order.
func customParseAddress(digits string) netip.Addr {
	var raw []byte
	for word := range slices.Chunk([]byte(digits), 8) {
		n, _ := strconv.ParseUint(string(word), 16, 32) // the kernel writes digits
		raw = binary.NativeEndian.AppendUint32(raw, uint32(n))
	}
	address, _ := netip.AddrFromSlice(raw)
	return address.Unmap()
}

// customDescriptors maps what a process group has open to a link that names it.
func customDescriptors(group int) map[string]string {
	held := map[string]string{}
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		if pgid, err := syscall.Getpgid(pid); err != nil || pgid != group {
			continue
		}
		dir := filepath.Join("/proc", process.Name(), "fd")
		descriptors, _ := os.ReadDir(dir) // a process that has ended holds nothing
		for _, descriptor := range descriptors {
			link := filepath.Join(dir, descriptor.Name())
			if target, err := os.Readlink(link); err == nil {
				held[target] = link
			}
		}
	}
	return held
}
