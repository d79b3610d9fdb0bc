package proc_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/internal/runtimes/proc"
	"github.com/bivyfn/bivy/internal/runtimes/runtimestest"
)

func TestChildTakesItsGroupWithIt(t *testing.T) {
	var out runtimestest.Log
	cmd := exec.Command("sh", "-c", "sleep 600 & echo $!; exit 3")
	cmd.Stdout = &out
	c, err := proc.Start(cmd)
	require.NoError(t, err)
	runtimestest.Await(t, c.Done())
	require.EqualError(t, c.Err(), "exit status 3")
	runtimestest.AwaitGone(t, out.String())
	c.Stop()
}

func TestChildStop(t *testing.T) {
	c, err := proc.Start(exec.Command("sleep", "600"))
	require.NoError(t, err)
	require.NoError(t, c.Err())
	c.Stop()
	require.ErrorContains(t, c.Err(), "killed")

	_, err = proc.Start(exec.Command(filepath.Join(t.TempDir(), "missing")))
	require.ErrorIs(t, err, os.ErrNotExist)
}
