package nomadjob

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// HostVolume is a volume block in the workers block: a Nomad host volume that every exec task gets, read-only.
type HostVolume struct {
	Name        string `hcl:"name,label"`
	Source      string `hcl:"source"`
	Destination string `hcl:"destination"`
}

// HostVolumes is all such blocks.
type HostVolumes []HostVolume

// Validate reports all mistakes together.
func (blocks HostVolumes) Validate() error {
	var mistakes []error
	names, destinations := map[string]bool{}, map[string]bool{}
	for _, v := range blocks {
		check := func(ok bool, problem string) {
			if !ok {
				mistakes = append(mistakes, fmt.Errorf("workers.volume %q: %s", v.Name, problem))
			}
		}
		destination := path.Clean(v.Destination)
		check(v.Name != "" && !names[v.Name], "each volume needs a name of its own")
		check(v.Source != "", "source must name a host volume of the Nomad clients")
		check(path.IsAbs(destination) && destination != "/", "destination must be an absolute path below /")
		check(!destinations[destination], "another volume has the same destination")
		check(!strings.Contains(v.Source+v.Destination, "${"), "source and destination cannot hold ${, which Nomad would read as a template")
		names[v.Name], destinations[destination] = true, true
	}
	return errors.Join(mistakes...)
}

// Mounts returns the volumes as an environment would name them.
func (blocks HostVolumes) Mounts() (volumes []api.Volume) {
	for _, v := range blocks {
		volumes = append(volumes, api.Volume{Name: v.Name, Type: "host", Source: v.Source, Destination: v.Destination, ReadOnly: true})
	}
	return volumes
}
