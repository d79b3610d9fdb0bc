package install

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/nomadjob"
)

const archAttribute = "${attr.cpu.arch}"

// chooseArch keeps servers on one architecture when the binary is a file on the nodes, since
// each gives its own to the workers. They stay on the one they have, or take the most common.
func (c *Cluster) chooseArch(ctx context.Context, o Options) (string, error) {
	nodes, err := readNodes(ctx, c.nomad)
	if err != nil {
		return "", err
	}
	servers, _, err := c.nomad.Jobs().Allocations(JobID, false, query(ctx))
	if err != nil && !nomadjob.NotFound(err) {
		return "", doing("listing the servers", err)
	}
	return commonestArch(nodes, servers, o), nil
}

func commonestArch(nodes []*nomad.Node, servers []*nomad.AllocationListStub, o Options) (best string) {
	votes := map[string]int{}
	for _, n := range nodes {
		inPool := o.NodePool == nomad.NodePoolAll || n.NodePool == o.NodePool || o.NodePool == "" && n.NodePool == nomad.NodePoolDefault
		if !inPool || !usable(n, o.Datacenters) || n.Attributes["kernel.name"] != "linux" || !hasDriver(n, o.Driver) {
			continue
		}
		if o.Volume != "" && !strings.HasPrefix(o.Volume, csiPrefix) && n.HostVolumes[o.Volume] == nil {
			continue
		}
		arch := n.Attributes["cpu.arch"]
		votes[arch]++
		if slices.ContainsFunc(servers, func(a *nomad.AllocationListStub) bool {
			return a.NodeID == n.ID && a.ClientStatus == nomad.AllocClientStatusRunning
		}) {
			votes[arch] += len(nodes)
		}
	}
	for _, arch := range slices.Sorted(maps.Keys(votes)) {
		if votes[arch] > votes[best] {
			best = arch
		}
	}
	return best
}

// usable reports whether Nomad places work on a node, for a job with these datacenters. None means any.
func usable(n *nomad.Node, datacenters []string) bool {
	wanted := len(datacenters) == 0 || slices.ContainsFunc(datacenters, func(pattern string) bool {
		matched, _ := path.Match(pattern, n.Datacenter) // a bad pattern matches nothing
		return matched
	})
	return wanted && n.Status == nomad.NodeStatusReady && n.SchedulingEligibility == nomad.NodeSchedulingEligible
}

func hasDriver(n *nomad.Node, driver string) bool {
	return n.Drivers[driver] != nil && n.Drivers[driver].Healthy
}
