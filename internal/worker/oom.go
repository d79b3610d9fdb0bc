package worker

import (
	"bytes"
	"os"
	"path"
	"strings"
	"sync"
)

// oomCounterFile is where the kernel counts the out-of-memory kills in the worker's cgroup.
// An exec task sees no cgroup, and makes do with the count for the whole node.
var oomCounterFile = sync.OnceValue(func() string {
	for _, file := range oomCounterCandidates(string(procFile(os.Getpid(), "cgroup"))) {
		if _, err := os.Stat(file); err == nil {
			return file
		}
	}
	return "/proc/vmstat"
})

// oomCounterCandidates covers cgroups v1 and v2, and containers, which see their own cgroup as the root.
func oomCounterCandidates(cgroups string) (files []string) {
	for line := range strings.Lines(cgroups) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch controller, group, _ := strings.Cut(rest, ":"); controller {
		case "memory":
			return []string{path.Join("/sys/fs/cgroup/memory", group, "memory.oom_control"), "/sys/fs/cgroup/memory/memory.oom_control"}
		case "":
			files = []string{path.Join("/sys/fs/cgroup", group, "memory.events"), "/sys/fs/cgroup/memory.events"}
		}
	}
	return files
}

// oomKills is 0 where the kernel does not say.
func oomKills() int64 {
	data, _ := os.ReadFile(oomCounterFile())
	for line := range bytes.Lines(data) {
		if count, ok := bytes.CutPrefix(line, []byte("oom_kill ")); ok {
			return number(bytes.TrimSpace(count))
		}
	}
	return 0
}

// blameMemory adds to the cause of a death by SIGKILL, if the kernel has killed for memory since the instance began.
func (in *instance) blameMemory(cause string) string {
	const killed = "signal: killed"
	if !strings.Contains(cause, killed) || oomKills() <= in.earlierOOMKills {
		return cause
	}
	return strings.Replace(cause, killed, killed+" (out of memory; raise the environment's resources.memory)", 1)
}
