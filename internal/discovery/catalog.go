package discovery

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/internal/blocking"
)

// Catalog reads and writes Bivy's services in Consul.
type Catalog struct {
	consul *consul.Client
	log    hclog.Logger
}

// NewCatalog does not contact Consul.
func NewCatalog(c *consul.Client, log hclog.Logger) *Catalog { return &Catalog{c, log} }

// instanceWatchPause lets a burst of changes share one reading of the list.
const instanceWatchPause = 100 * time.Millisecond

// WatchInstances calls fn with all instances, at the start and after each change.
func (c *Catalog) WatchInstances(ctx context.Context, fn func([]Instance)) error {
	return blocking.Watch(ctx, c.log, c.instances, func(instances []Instance) {
		fn(instances)
		blocking.Sleep(ctx, instanceWatchPause)
	})
}

func (c *Catalog) instances(ctx context.Context, waitIndex uint64) ([]Instance, uint64, error) {
	options := queryOptions(ctx, waitIndex)
	// A Consul server that has just restarted would answer before it has replayed its log.
	options.RequireConsistent = true
	entries, meta, err := c.consul.Catalog().Service(FunctionService, "", options)
	if err != nil {
		return nil, 0, err
	}
	instances := make([]Instance, 0, len(entries))
	for _, entry := range entries {
		if entry.Node == InstancesNode {
			instances = append(instances, instanceOf(entry))
		}
	}
	return instances, meta.LastIndex, nil
}

func queryOptions(ctx context.Context, waitIndex uint64) *consul.QueryOptions {
	return (&consul.QueryOptions{WaitIndex: waitIndex}).WithContext(ctx)
}

func splitAddress(address string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(digits)
	return host, port
}

func joinAddress(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (c *Catalog) transact(ctx context.Context, ops consul.TxnOps) error {
	ok, reply, _, err := c.consul.Txn().Txn(ops, queryOptions(ctx, 0))
	if err == nil && !ok {
		err = errors.New("the transaction was refused")
		for _, failure := range reply.Errors {
			err = errors.New(failure.What)
		}
	}
	return err
}
