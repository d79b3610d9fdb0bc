//go:build !linux

package silence

import (
	"syscall"
	"time"
)

func limit(syscall.RawConn, time.Duration) {}
