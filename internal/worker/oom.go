package worker

import (
	"bytes"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

// oomCounterFile is where the kernel counts the out-of-memory kills in the worker's cgroup.
// An exec task sees no cgroup, and makes do with the count for the whole node.
var oomCounterFile = sync.OnceValue(func() string {
	var groups []procfs.Cgroup
	if self, err := procfs.Self(); err == nil {
		groups, _ = self.Cgroups() // without them, the node's count will do
	}
	for _, file := range oomCounterCandidates(groups) {
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	return "/proc/vmstat"
})

// oomCounterCandidates covers cgroups v1 and v2, and containers, which see their own cgroup as the root.
func oomCounterCandidates(groups []procfs.Cgroup) (files []string) {
	for _, group := range groups {
		if slices.Contains(group.Controllers, "memory") {
			return []string{path.Join("/sys/fs/cgroup/memory", group.Path, "memory.oom_control"), "/sys/fs/cgroup/memory/memory.oom_control"}
		}
		if len(group.Controllers) == 0 {
			files = []string{path.Join("/sys/fs/cgroup", group.Path, "memory.events"), "/sys/fs/cgroup/memory.events"}
		}
	}
	return files
}

// oomKills is 0 where the kernel does not say. Package procfs reads none of these files.
func oomKills() int64 {
	data, _ := os.ReadFile(oomCounterFile())
	for line := range bytes.Lines(data) {
		if count, ok := bytes.CutPrefix(line, []byte("oom_kill ")); ok {
			kills, _ := strconv.ParseInt(string(bytes.TrimSpace(count)), 10, 64) // the kernel writes digits
			return kills
		}
	}
	return 0
}

// blameMemory adds to the cause of a death by SIGKILL, if the kernel has killed for memory since the instance began.
// It goes by the text, which is all that a runtime in another process passes on.
func (in *instance) blameMemory(cause string) string {
	const killed = "signal: killed"
	if !strings.Contains(cause, killed) || oomKills() <= in.earlierOOMKills {
		return cause
	}
	return strings.Replace(cause, killed, killed+" (out of memory; raise the environment's resources.memory)", 1)
}
