package nomadjob

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBadVolumesAreRefused(t *testing.T) {
	good := HostVolume{Name: "usr", Source: "usr", Destination: "/usr"}
	require.NoError(t, HostVolumes{good}.Validate())
	for want, v := range map[string]HostVolume{
		"a name of its own": {Name: "usr", Source: "a", Destination: "/a"},
		"source must name":  {Name: "a", Destination: "/a"},
		"absolute path":     {Name: "a", Source: "a", Destination: "a"},
		"same destination":  {Name: "a", Source: "a", Destination: "/usr/"},
		"as a template":     {Name: "a", Source: "${meta.a}", Destination: "/a"},
	} {
		require.ErrorContains(t, HostVolumes{good, v}.Validate(), want)
	}
}
