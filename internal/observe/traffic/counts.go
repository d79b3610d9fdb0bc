package traffic

import (
	"math"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
)

const (
	stepsPerDecade = 6
	// buckets reach from 100 µs to 750 s, with one more for all that is slower.
	buckets = 7*stepsPerDecade + 1
)

// bounds holds the longest duration of each bucket but the last.
var bounds = func() (all [buckets - 1]time.Duration) {
	steps, unit := [stepsPerDecade]time.Duration{100, 150, 250, 350, 500, 750}, time.Microsecond
	for i := range all {
		if i > 0 && i%stepsPerDecade == 0 {
			unit *= 10
		}
		all[i] = steps[i%stepsPerDecade] * unit
	}
	return all
}()

func bucketOf(d time.Duration) int {
	i, _ := slices.BinarySearch(bounds[:], d)
	return i
}

// Counts describes some calls in a form that adds up, which percentiles do not.
type Counts struct {
	Calls      uint64          `json:"calls"`
	Errors     uint64          `json:"errors"`
	ColdStarts uint64          `json:"cold_starts"`
	Latency    [buckets]uint64 `json:"latency"`
}

func (c *Counts) add(other *Counts) {
	c.Calls += other.Calls
	c.Errors += other.Errors
	c.ColdStarts += other.ColdStarts
	for i, n := range &other.Latency {
		c.Latency[i] += n
	}
}

func (c *Counts) subtract(other *Counts) {
	c.Calls -= other.Calls
	c.Errors -= other.Errors
	c.ColdStarts -= other.ColdStarts
	for i, n := range &other.Latency {
		c.Latency[i] -= n
	}
}

func (c *Counts) summary() api.TrafficSummary {
	return api.TrafficSummary{Calls: c.Calls, Errors: c.Errors, ColdStarts: c.ColdStarts, P50: c.quantile(0.5), P99: c.quantile(0.99)}
}

// quantile is in milliseconds. It takes calls to be spread evenly within a bucket.
func (c *Counts) quantile(q float64) float64 {
	var timed uint64
	for _, n := range &c.Latency {
		timed += n
	}
	if timed == 0 {
		return 0
	}
	rank, estimate := q*float64(timed), time.Duration(0)
	for i, bound := range bounds {
		n := float64(c.Latency[i])
		if rank <= n {
			estimate += time.Duration(float64(bound-estimate) * rank / n)
			break
		}
		rank, estimate = rank-n, bound
	}
	return math.Round(float64(estimate)/float64(time.Microsecond)) / 1000
}
