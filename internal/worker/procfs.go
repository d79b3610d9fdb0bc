package worker

import (
	"bytes"
	"os"
	"strconv"
)

// processTree is a snapshot of /proc. Where there is none, every size is 0.
type processTree struct {
	children map[int][]int
	counted  map[int]bool
}

func readProcessTree() processTree {
	tree := processTree{children: map[int][]int{}, counted: map[int]bool{}}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// After the command's name, which may hold anything, come the state and the parent.
		stat := procFile(pid, "stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent := int(number(fields[1]))
			tree.children[parent] = append(tree.children[parent], pid)
		}
	}
	return tree
}

// take returns the size of a process and its descendants, less any taken before.
func (t processTree) take(pid int) int64 {
	if pid == 0 || t.counted[pid] {
		return 0
	}
	t.counted[pid] = true
	size := proportionalSize(pid)
	for _, child := range t.children[pid] {
		size += t.take(child)
	}
	return size
}

// proportionalSize is a process's PSS in bytes.
func proportionalSize(pid int) int64 {
	maps := procFile(pid, "smaps_rollup")
	if len(maps) == 0 { // old kernels and gVisor have no rollup
		maps = procFile(pid, "smaps")
	}
	var kilobytes int64
	for line := range bytes.Lines(maps) {
		if rest, ok := bytes.CutPrefix(line, []byte("Pss:")); ok {
			kilobytes += number(bytes.Trim(rest, " \tkB\n"))
		}
	}
	return kilobytes << 10
}

// procFile is empty for a process that has ended.
func procFile(pid int, name string) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return data
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64) // the kernel writes digits
	return n
}
