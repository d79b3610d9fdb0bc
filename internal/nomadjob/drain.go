package nomadjob

import (
	"context"
	"errors"
	"fmt"
	"net/http"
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

// Stop stops a job, and leaves it in Nomad's list. An unknown job is no error.
func (c Client) Stop(ctx context.Context, job Ref) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, _, err := c.Nomad.Jobs().Deregister(job.ID, false, job.write(ctx))
	if reply, ok := errors.AsType[nomad.UnexpectedResponseError](err); err == nil || ok && reply.StatusCode() == http.StatusNotFound {
		return nil
	}
	return fmt.Errorf("stopping Nomad job %q: %w", job.ID, err)
}
