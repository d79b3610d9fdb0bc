package confine

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/bivyfn/bivy/internal/program"
)

// orphanWait is far longer than os/exec takes to collect a child of its own.
const orphanWait = 5 * time.Second

// seal keeps children out of this process's memory, environment and descriptors, and
// keeps set-user-ID programs from raising them, which the exec driver has no setting for.
func seal() error {
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0)
	if errno == syscall.ENOTSUP {
		// A binary built with cgo cannot do this for all its threads, but Docker has done it already.
		if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set != 1 {
			return program.ErrDynamic
		}
	} else if errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return HideMemory()
}

// HideMemory keeps processes of the same user from tracing this one or reading its memory, under any driver.
func HideMemory() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// AdoptOrphans makes this process the parent of each descendant whose own parent ends. It does nothing where
// others' processes could be among those: in process 1, or if the shell that this process replaced left children.
func AdoptOrphans() error {
	var exit unix.Siginfo
	if os.Getpid() == 1 || unix.Waitid(unix.P_ALL, 0, &exit, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != unix.ECHILD {
		return nil
	}
	err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	adopting.Store(err == nil)
	if err == unix.EINVAL {
		return nil // an emulator may lack it
	}
	return os.NewSyscallError("prctl", err)
}

var adopting atomic.Bool

// AdoptsOrphans reports whether AdoptOrphans has taken effect, so that every child descends from one that this process started.
func AdoptsOrphans() bool { return adopting.Load() }

// ReapOrphans does the duty of process 1, if this is it or adopts orphans, until ctx ends.
func ReapOrphans(ctx context.Context) {
	if os.Getpid() != 1 && !AdoptsOrphans() {
		return
	}
	ticker := time.NewTicker(orphanWait)
	defer ticker.Stop()
	for before := map[int]bool{}; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			before = reapLingering(before)
		}
	}
}

// reapLingering collects the dead children that were dead before too, and returns the others.
// Waiting for any child would take exit statuses from os/exec.
func reapLingering(before map[int]bool) map[int]bool {
	dead := map[int]bool{}
	processes, _ := procfs.AllProcs() // without /proc there is nothing to find
	for _, process := range processes {
		pid := process.PID
		var exit unix.Siginfo
		if unix.Waitid(unix.P_PID, pid, &exit, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || exit.Signo == 0 {
			continue
		}
		if before[pid] {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // it fails only if its owner came first
		} else {
			dead[pid] = true
		}
	}
	return dead
}
