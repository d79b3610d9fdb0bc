package worker

import (
	"time"

	"golang.org/x/sys/unix"
)

func inspectSocket(socket int) socketState {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return socketState{}
	}
	// By itself the kernel takes minutes to give up on a node that answers neither data nor keep-alives.
	if (info.Retransmits >= 6 || info.Probes >= 2) && info.Last_ack_recv >= 10_000 {
		_ = unix.Shutdown(socket, unix.SHUT_RDWR) // it ends the runtime's reads and writes
	}
	return socketState{
		hungUp: info.State != unix.BPF_TCP_ESTABLISHED,
		quiet:  time.Duration(min(info.Last_data_recv, info.Last_data_sent)) * time.Millisecond,
	}
}
