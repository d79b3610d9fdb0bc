//go:build cluster && linux

package site

import (
	"fmt"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

// Drain has Nomad move every allocation off the node, and waits until none runs there.
// Its deadline is far off, so a task that will not move fails the test.
func (n *Node) Drain(t testing.TB) {
	t.Helper()
	nodes := n.site.Nomad.Nodes()
	_, err := nodes.UpdateDrain(n.ID, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
	require.NoError(t, err)
	require.NoError(t, await("the drain of "+n.Name, nil, func() error {
		node, _, err := nodes.Info(n.ID, nil)
		if err != nil {
			return err
		}
		allocations, _, err := nodes.Allocations(n.ID, nil)
		if err != nil {
			return err
		}
		for _, a := range allocations {
			if err := unless(a.ClientTerminalStatus(), "%s is %s", a.Name, a.ClientStatus); err != nil {
				return err
			}
		}
		return unless(node.DrainStrategy == nil, "it is still draining")
	}))
}

// Undrain makes the node take allocations again.
func (n *Node) Undrain(t testing.TB) {
	t.Helper()
	_, err := n.site.Nomad.Nodes().UpdateDrain(n.ID, nil, true, nil)
	require.NoError(t, err)
}

// Kill ends the node's agents, tasks and commands with SIGKILL. Its open connections
// close, and then its address falls silent. Nomad notices later: see AwaitLost.
func (n *Node) Kill(t testing.TB) {
	t.Helper()
	require.True(t, n.running(), "%s is not running", n.Name)
	require.NoError(t, n.halt())
}

// Revive boots a killed node, and waits until it is ready. It keeps its identity, its
// Consul agent's data and its images, but not its allocations' folders.
func (n *Node) Revive(t testing.TB) {
	t.Helper()
	require.False(t, n.running(), "%s is running", n.Name)
	require.NoError(t, n.boot())
}

// Cut takes the node's link down. All on it keeps running, and no connection is told.
func (n *Node) Cut(t testing.TB) {
	t.Helper()
	require.NoError(t, runIP("link set "+n.link+" down"))
	n.cut = true
}

// Heal brings the link up, and waits until Consul and Nomad have the node back.
func (n *Node) Heal(t testing.TB) {
	t.Helper()
	require.NoError(t, runIP("link set "+n.link+" up"))
	n.cut = false
	require.NoError(t, n.awaitConsul())
	require.NoError(t, n.awaitNomad())
}

// AwaitLost waits until Nomad has given up a killed or cut off node and its allocations, which takes 15 to 25 s.
func (n *Node) AwaitLost(t testing.TB) {
	t.Helper()
	require.NoError(t, await("Nomad to lose "+n.Name, nil, func() error {
		node, _, err := n.site.Nomad.Nodes().Info(n.ID, nil)
		if err != nil {
			return err
		}
		if node.Status != nomad.NodeStatusDown && node.Status != nomad.NodeStatusDisconnected {
			return fmt.Errorf("it is %s", node.Status)
		}
		allocations, _, err := n.site.Nomad.Nodes().Allocations(n.ID, nil)
		for _, a := range allocations {
			if !a.ClientTerminalStatus() && !a.ServerTerminalStatus() && a.ClientStatus != nomad.AllocClientStatusUnknown {
				return fmt.Errorf("%s is %s", a.Name, a.ClientStatus)
			}
		}
		return err
	}))
}
