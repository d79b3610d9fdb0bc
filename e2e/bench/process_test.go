//go:build bench && linux

package bench

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

func process(t *testing.T, pid int) procfs.Proc {
	p, err := procfs.NewProc(pid)
	require.NoError(t, err)
	return p
}

// commandLine is empty for a process that has ended.
func commandLine(pid int) []string {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	args, _ := p.CmdLine()
	return args
}

// cpuTime is what a process has used so far, without its children.
func cpuTime(t *testing.T, pid int) time.Duration {
	stat, err := process(t, pid).Stat()
	require.NoError(t, err)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// peakResident returns the most bytes that a live process has ever had resident.
func peakResident(t *testing.T, pid int) int64 {
	status, err := process(t, pid).NewStatus()
	require.NoError(t, err)
	return int64(status.VmHWM)
}
