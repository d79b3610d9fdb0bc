//go:build !linux

package custom

// portOwner checks nothing here: only Linux tells cheaply who owns a socket.
type portOwner struct{ group, port int }

func (*portOwner) verify() error { return nil }

func (*portOwner) exposed() bool { return false }
