//go:build cluster && linux

package site

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is one group in every hierarchy: its folders, by the hierarchy's mount point.
// Each node has one as its root, because all Nomad clients use the same names below that.
type cgroup map[string]string

// ownCgroup is that of this process, whose limits thus hold for the sites too.
func ownCgroup() (cgroup, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	group := cgroup{}
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		name := strings.TrimPrefix(fields[1], "name=")
		if name == "" {
			name = "unified"
		}
		mount := filepath.Join(cgroupRoot, name)
		if _, err := os.Stat(filepath.Join(mount, fields[2], "cgroup.procs")); err == nil {
			group[mount] = filepath.Join(mount, fields[2])
		}
	}
	if group[cgroupRoot+"/freezer"] == "" {
		return nil, errors.New("they need cgroup v1 or hybrid cgroups under " + cgroupRoot)
	}
	return group, nil
}

func (g cgroup) child(name string) cgroup {
	child := cgroup{}
	for mount, dir := range g {
		child[mount] = filepath.Join(dir, name)
	}
	return child
}

func (g cgroup) create() error {
	for _, dir := range g {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A new cpuset is empty, and takes no process.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(dir, "..", name)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, name), value, 0); err != nil {
					return err
				}
			}
		}
		// A group would get the CPU time of one thread, however many agents it holds.
		if _, err := os.Stat(filepath.Join(dir, "cpu.shares")); err == nil {
			if err := os.WriteFile(filepath.Join(dir, "cpu.shares"), []byte("4096"), 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// enter returns a command line that runs argv in the group, under the same process ID.
func (g cgroup) enter(argv ...string) []string {
	line := []string{"sh", "-ec", `while [ "$1" != -- ]; do echo 0 >"$1/cgroup.procs"; shift; done; shift; exec "$@"`, "sh"}
	for _, dir := range g {
		line = append(line, dir)
	}
	return slices.Concat(line, []string{"--"}, argv)
}

// folders lists the group and all below it, children first.
func (g cgroup) folders() (folders []string) {
	for _, dir := range g {
		// The only errors are for groups that are gone.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return nil
		})
	}
	slices.Reverse(folders)
	return folders
}

func (g cgroup) processes() (pids []int) {
	for _, dir := range g.folders() {
		text, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs")) // a group that is gone has none
		for field := range strings.FieldsSeq(string(text)) {
			if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// remove kills the group's processes and deletes it.
func (g cgroup) remove() error {
	return poll(func() error {
		// A frozen process cannot die, and runc freezes a task for a moment as it sets it up.
		for _, dir := range (cgroup{"": g[cgroupRoot+"/freezer"]}).folders() {
			_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0) // it may be gone
		}
		for _, pid := range g.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL) // fails only if it has exited
		}
		for _, dir := range g.folders() {
			if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("removing the cgroup %s: %w", dir, err)
			}
		}
		return nil
	})
}
