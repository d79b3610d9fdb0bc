package server

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBadVolumesAreRefused(t *testing.T) {
	good := VolumeConfig{Name: "usr", Source: "usr", Destination: "/usr"}
	require.NoError(t, (&WorkersConfig{Volumes: []VolumeConfig{good}}).validateVolumes())
	for want, v := range map[string]VolumeConfig{
		"a name of its own": {Name: "usr", Source: "a", Destination: "/a"},
		"source must name":  {Name: "a", Destination: "/a"},
		"absolute path":     {Name: "a", Source: "a", Destination: "a"},
		"same destination":  {Name: "a", Source: "a", Destination: "/usr/"},
		"as a template":     {Name: "a", Source: "${meta.a}", Destination: "/a"},
	} {
		require.ErrorContains(t, (&WorkersConfig{Volumes: []VolumeConfig{good, v}}).validateVolumes(), want)
	}
	shared := &BuildsConfig{CacheVolumes: map[string]string{"a": "cache", "b": "cache"}}
	require.ErrorContains(t, shared.validateCacheVolumes(), `"a" and "b" both have "cache"`)
}
