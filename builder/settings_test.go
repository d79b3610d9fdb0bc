package builder

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNamespacesShareNoCacheVolume(t *testing.T) {
	shared := &Settings{CacheVolumes: map[string]string{"a": "cache", "b": "cache"}}
	require.ErrorContains(t, shared.Validate(), `"a" and "b" both have "cache"`)
}
