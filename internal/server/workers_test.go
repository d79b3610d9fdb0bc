package server

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWorkersPlatform(t *testing.T) {
	system, _ := (&WorkersConfig{}).machine()
	require.Equal(t, runtime.GOOS, system)
	w := &WorkersConfig{Platform: "linux/riscv64"}
	require.ErrorContains(t, w.validatePlatform(), "needs workers.path")
	w.Path = "/usr/local/bin/bivy"
	require.NoError(t, w.validatePlatform())
	system, arch := w.machine()
	require.Equal(t, [2]string{"linux", "riscv64"}, [2]string{system, arch})
	w.Platform = "arm64"
	require.ErrorContains(t, w.validatePlatform(), `such as "linux/arm64"`)
}
