package proc

import (
	"net"
	"os"
	"syscall"
)

// SocketPair returns two connected Unix sockets. No child inherits either, unless it is given the file.
func SocketPair() (*net.UnixConn, *os.File, error) {
	// The lock keeps a concurrent exec from inheriting the pair: darwin has no SOCK_CLOEXEC.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, peer := os.NewFile(uintptr(fds[0]), "socketpair"), os.NewFile(uintptr(fds[1]), "socketpair")
	conn, err := net.FileConn(ours)
	_ = ours.Close()
	if err != nil {
		_ = peer.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), peer, nil
}

// ConnPair is SocketPair for two ends that are both in this process.
func ConnPair() (near, far *net.UnixConn, err error) {
	near, file, err := SocketPair()
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		_ = near.Close()
		return nil, nil, err
	}
	return near, conn.(*net.UnixConn), nil
}
