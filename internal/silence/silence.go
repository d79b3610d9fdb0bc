// Package silence ends TCP connections to a machine that has vanished.
//
// Keep-alives do so only while no data is on its way. Once something has been
// written, the kernel would go on resending it for a quarter of an hour.
package silence

import (
	"net"
	"syscall"
	"time"
)

// Limit makes conn fail when what is written to it stays unacknowledged for d,
// or lifts the limit if d is 0. A peer that stops reading a large write counts
// as silent too. It has no effect on systems other than Linux.
func Limit(conn net.Conn, d time.Duration) {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			limit(raw, d)
		}
	}
}

// Dialer makes connections that fail after d of silence, whether idle or not.
func Dialer(connectTimeout, d time.Duration) *net.Dialer {
	return &net.Dialer{
		Timeout:         connectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: d / 2, Interval: d / 6, Count: 3},
		Control: func(_, _ string, raw syscall.RawConn) error {
			limit(raw, d)
			return nil
		},
	}
}
