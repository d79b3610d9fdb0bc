package worker

import "golang.org/x/sys/unix"

// hideMemory keeps processes of the same user from tracing this one or reading its memory.
func hideMemory() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
