package devcluster

import (
	"crypto/sha256"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/internal/nomadjob"
)

// Process is a live process that a cluster started, directly or not.
type Process struct {
	PID     int
	Command string
}

// processEntry is a row of the system's process table.
type processEntry struct {
	Process
	parent, session int
	marked          bool
}

// marker is an environment entry that the agents get, and that executors, logmons, tasks, functions and builds
// inherit. Unlike a recorded PID it can never come to mean another program, and unlike a
// working directory it does not fit the shell of a user who is looking around.
func marker(dir string) string {
	return fmt.Sprintf("%s=%x", nomadjob.DevClusterVariable, sha256.Sum256([]byte(dir)))
}

// Processes lists the agents, executors, logmons and tasks of a data directory, orphans included.
func Processes(dataDir string) ([]Process, error) {
	dir, err := canonical(dataDir)
	if err != nil {
		return nil, err
	}
	return processesOf(dir)
}

func processesOf(dir string) ([]Process, error) {
	table, err := processTable(marker(dir))
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	// A process with an environment of its own is known by its parent or its session's leader.
	var found []Process
	ours := map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, p := range table {
			if !ours[p.PID] && p.PID != os.Getpid() && (p.marked || ours[p.parent] || ours[p.session]) {
				ours[p.PID], grew = true, true
				found = append(found, p.Process)
			}
		}
	}
	return found, nil
}

// killProcesses returns once no process of dir is left.
func killProcesses(dir string) error {
	deadline := time.Now().Add(time.Minute)
	// All are stopped before any is killed: a child forked after the
	// listing could not be told from another program's once its parent was gone.
	stopped := map[int]bool{}
	for {
		running, err := processesOf(dir)
		if err != nil {
			return err
		}
		if time.Now().After(deadline) && len(running) > 0 {
			err = fmt.Errorf("processes of %s will not end: %v", dir, running)
		}
		settled := true
		for _, p := range running {
			if !stopped[p.PID] {
				stopped[p.PID], settled = true, false
				_ = syscall.Kill(p.PID, syscall.SIGSTOP) // a failure shows as a process that stays
			}
		}
		if !settled && err == nil {
			continue
		}
		for _, p := range running {
			_ = syscall.Kill(p.PID, syscall.SIGKILL)
		}
		for _, p := range running {
			for alive(p.PID) && time.Now().Before(deadline) {
				time.Sleep(5 * time.Millisecond)
			}
		}
		if err != nil || len(running) == 0 {
			return err
		}
	}
}
