package worker

import (
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

func TestTheOOMCounterIsLookedForInEitherKindOfCgroup(t *testing.T) {
	v2 := []procfs.Cgroup{{Path: "/nomad.slice/a.scope"}}
	require.Contains(t, oomCounterCandidates(v2), "/sys/fs/cgroup/nomad.slice/a.scope/memory.events")
	v1 := []procfs.Cgroup{{Controllers: []string{"cpu"}, Path: "/"}, {Controllers: []string{"memory"}, Path: "/nomad/a"}, {Path: "/"}}
	require.Contains(t, oomCounterCandidates(v1), "/sys/fs/cgroup/memory/nomad/a/memory.oom_control")
}
