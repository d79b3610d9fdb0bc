package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/traffic"
)

const maxLabelledPools = 200

var poolGauges = [...]struct {
	desc *prometheus.Desc
	read func(api.Pool) int
}{
	{describePool("size", "Allocations that should be ready."), func(p api.Pool) int { return p.Size }},
	{describePool("ready", "Started allocations that have room for a function."), func(p api.Pool) int { return p.Ready }},
	{describePool("running", "Allocations that have started."), func(p api.Pool) int { return p.Running }},
	{describePool("waiting", "Allocations that Nomad has been asked for, and has not placed."), func(p api.Pool) int { return p.Waiting }},
	{describePool("starting", "Allocations that are placed, and have not started yet."), func(p api.Pool) int { return p.Starting }},
	{describePool("allocations", "Allocations that are running or starting."), func(p api.Pool) int { return p.Allocations }},
	{describePool("instances", "Instances of functions."), func(p api.Pool) int { return p.Instances }},
	{describePool("failing", "1 while allocations do not start."), func(p api.Pool) int { return min(len(p.Problem), 1) }},
}

func describePool(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("bivy_pool_"+name, help, []string{"namespace", "environment"}, nil)
}

// Pools collects the gauges of the pools that it lists. It must fail unless this
// process leads, so that a sum over servers counts each pool once.
type Pools func(context.Context) ([]api.Pool, error)

// Describe implements prometheus.Collector.
func (Pools) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range poolGauges {
		to <- gauge.desc
	}
}

// Collect implements prometheus.Collector.
func (list Pools) Collect(to chan<- prometheus.Metric) {
	ctx, done := context.WithTimeout(context.Background(), time.Second)
	defer done()
	pools, _ := list(ctx) // none, unless it leads
	for _, gauge := range poolGauges {
		rest := 0
		for i, p := range pools {
			if i < maxLabelledPools {
				to <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, float64(gauge.read(p)), p.Namespace, p.Environment)
			} else {
				rest += gauge.read(p)
			}
		}
		if len(pools) > maxLabelledPools {
			to <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, float64(rest), traffic.OverflowLabel, traffic.OverflowLabel)
		}
	}
}
