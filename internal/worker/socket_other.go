//go:build !linux

package worker

import "golang.org/x/sys/unix"

func inspectSocket(socket int) socketState {
	polled := []unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}
	_, err := unix.Poll(polled, 0)
	return socketState{hungUp: err == nil && polled[0].Revents&(unix.POLLHUP|unix.POLLERR) != 0}
}
