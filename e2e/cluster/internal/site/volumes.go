//go:build cluster && linux

package site

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Volume is a Nomad host volume. All nodes see the same folder.
type Volume struct {
	Name, Path string
	Writable   bool
}

func (s *Site) findSystemVolumes() error {
	// Each of these that is a link to another is still needed under its own name.
	for _, v := range []Volume{{Name: "usr", Path: "/usr"}, {Name: "bin", Path: "/bin"}, {Name: "lib", Path: "/lib"}, {Name: "lib64", Path: "/lib64"},
		{Name: "alternatives", Path: "/etc/alternatives"}, {Name: "tools", Path: os.Getenv("TOOLS")}} {
		if _, err := os.Stat(v.Path); err == nil {
			s.SystemVolumes = append(s.SystemVolumes, v)
		}
	}
	var path []string
	for _, name := range []string{"python3", "go", "node"} {
		program, err := exec.LookPath(name)
		if err == nil {
			program, err = filepath.EvalSymlinks(program)
		}
		if err != nil {
			return err
		}
		path = append(path, filepath.Dir(program))
		if !slices.ContainsFunc(s.SystemVolumes, func(v Volume) bool { return strings.HasPrefix(program, v.Path+"/") }) {
			s.SystemVolumes = append(s.SystemVolumes, Volume{Name: name, Path: filepath.Dir(filepath.Dir(program))})
		}
	}
	s.TaskPath = strings.Join(append(path, "/usr/local/bin", "/usr/bin", "/bin"), ":")
	return nil
}

func (s *Site) hostVolumesConfig() string {
	var config strings.Builder
	for _, v := range slices.Concat(s.SystemVolumes, s.options.Volumes) {
		fmt.Fprintf(&config, "host_volume %q {\npath = %q\nread_only = %t\n}\n", v.Name, v.Path, !v.Writable)
	}
	return config.String()
}
