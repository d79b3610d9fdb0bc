//go:build !linux

package runtimes

// customListener checks nothing here: only Linux tells cheaply who owns a socket.
type customListener struct{ group, port int }

func (*customListener) verify() error { return nil }

func (*customListener) exposed() bool { return false }
