package server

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

// poolCollector reports only while this process leads, so that a sum over servers counts each pool once.
type poolCollector struct{ scheduler schedulerLink }

func (poolCollector) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range poolGauges {
		to <- gauge.desc
	}
}

func (c poolCollector) Collect(to chan<- prometheus.Metric) {
	ctx, done := context.WithTimeout(context.Background(), time.Second)
	defer done()
	pools, _ := poolsMethod.attempt(ctx, c.scheduler.leader, api.AllNamespaces, false) // none, unless it leads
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
