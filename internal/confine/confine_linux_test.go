package confine

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyAChildThatStaysDeadIsReaped(t *testing.T) {
	start := func(args ...string) *exec.Cmd {
		cmd := exec.Command(args[0], args[1:]...)
		require.NoError(t, cmd.Start())
		return cmd
	}
	owned, orphan, running := start("false"), start("true"), start("sleep", "600")
	defer func() { require.NoError(t, running.Process.Kill()) }()
	for _, cmd := range []*exec.Cmd{owned, orphan} {
		err := error(unix.EINTR)
		for err == unix.EINTR {
			err = unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
		}
		require.NoError(t, err)
	}

	dead := reapLingering(nil)
	require.Equal(t, map[int]bool{owned.Process.Pid: true, orphan.Process.Pid: true}, dead)
	require.EqualError(t, owned.Wait(), "exit status 1")
	require.Empty(t, reapLingering(dead))
	require.ErrorIs(t, orphan.Wait(), unix.ECHILD)
}
