package proc_test

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/runtimes/proc"
)

// A process that refuses a load exits at once, and its channel is then closed, perhaps before the answer has been read.
func TestChannelLosesNoReasonForARefusal(t *testing.T) {
	for script, want := range map[string]string{
		`read -r request <&3; echo '{"error": "no handler"}' >&3`: "no handler",
		`read -r request <&3; exit 3`:                             "it died: exit status 3",
		`exit 4`:                                                  "it died: exit status 4",
	} {
		for range 20 {
			channel, peer, err := proc.NewChannel()
			require.NoError(t, err)
			cmd := exec.Command("sh", "-c", script)
			cmd.ExtraFiles = []*os.File{peer}
			child, err := proc.Start(cmd)
			require.NoError(t, errors.Join(err, peer.Close()))
			go func() {
				<-child.Done()
				_ = channel.Close()
			}()
			err = channel.Load(t.Context(), child, "request", "it died")
			require.True(t, api.HasCode(err, api.ErrorLoadFailed), "%v", err)
			require.Equal(t, want, api.AsError(err).Message)
			require.False(t, child.Alive())
		}
	}
}
