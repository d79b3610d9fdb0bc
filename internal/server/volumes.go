package server

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// VolumeConfig is a volume block in the workers block: a Nomad host volume that every exec task gets, read-only.
type VolumeConfig struct {
	Name        string `hcl:"name,label"`
	Source      string `hcl:"source"`
	Destination string `hcl:"destination"`
}

func (w *WorkersConfig) validateVolumes() error {
	var mistakes []error
	names, destinations := map[string]bool{}, map[string]bool{}
	for _, v := range w.Volumes {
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

func (w *WorkersConfig) execVolumes() (volumes []api.Volume) {
	for _, v := range w.Volumes {
		volumes = append(volumes, api.Volume{Name: v.Name, Type: "host", Source: v.Source, Destination: v.Destination, ReadOnly: true})
	}
	return volumes
}

func (b *BuildsConfig) validateCacheVolumes() error {
	var mistakes []error
	owners := map[string]string{}
	for _, namespace := range slices.Sorted(maps.Keys(b.CacheVolumes)) {
		volume := b.CacheVolumes[namespace]
		if owner, taken := owners[volume]; taken {
			mistakes = append(mistakes, fmt.Errorf("builds.cache_volumes: %q and %q both have %q, so either could alter the other's builds", owner, namespace, volume))
		}
		if volume == "" || strings.Contains(volume, "${") {
			mistakes = append(mistakes, fmt.Errorf("builds.cache_volumes: %q is not the name of a host volume", volume))
		}
		owners[volume] = namespace
	}
	return errors.Join(mistakes...)
}
