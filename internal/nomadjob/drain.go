package nomadjob

import (
	"context"
	"fmt"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// DrainingNodes is a blocking query for the IDs of the nodes that are being drained.
func (c Client) DrainingNodes(ctx context.Context, waitIndex uint64) (map[string]bool, uint64, error) {
	const wait = time.Minute
	ctx, cancel := context.WithTimeout(ctx, wait+requestTimeout)
	defer cancel()
	nodes, meta, err := c.Nomad.Nodes().List((&nomad.QueryOptions{WaitIndex: waitIndex, WaitTime: wait}).WithContext(ctx))
	if err != nil {
		return nil, 0, fmt.Errorf("listing Nomad nodes: %w", err)
	}
	draining := map[string]bool{}
	for _, node := range nodes {
		if node.Drain {
			draining[node.ID] = true
		}
	}
	return draining, meta.LastIndex, nil
}
