package traffic

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bivyfn/bivy/api"
)

// statusClasses are 1xx to 5xx.
const statusClasses = 5

// Meter counts one function's calls. Its counters only grow; the Recorder does the rest off the calls' path.
type Meter struct {
	classes     [statusClasses]atomic.Uint64
	nanoseconds atomic.Uint64
	latency     [buckets]atomic.Uint64
	coldStarts  atomic.Uint64
	errors      atomic.Uint64
	waiting     atomic.Int64

	mu         sync.Mutex
	reasons    map[string]uint64
	lastFailed *api.FailedCall
}

// Record counts a finished call. It takes no lock and allocates nothing.
func (m *Meter) Record(status int, duration time.Duration, cold bool) {
	m.classes[min(max(status/100, 1), statusClasses)-1].Add(1)
	if cold {
		m.coldStarts.Add(1)
	}
	// How long a WebSocket stays open says nothing about speed.
	if status != http.StatusSwitchingProtocols {
		m.latency[bucketOf(duration)].Add(1)
		m.nanoseconds.Add(uint64(duration))
	}
}

// RecordReason counts a call that the router ended. reason must come from a fixed set.
func (m *Meter) RecordReason(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.reasons == nil {
		m.reasons = map[string]uint64{}
	}
	m.reasons[reason]++
}

// RecordError marks a recorded call as an error.
func (m *Meter) RecordError(call api.FailedCall) {
	call.RequestID = strings.Clone(call.RequestID) // or it would keep the whole request head
	if call.Reason == "" {
		call.Message = fmt.Sprintf("The function answered %d.", call.Status)
	}
	m.errors.Add(1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastFailed = &call
}

// AddWaiting changes the number of calls that wait for a slot.
func (m *Meter) AddWaiting(n int64) { m.waiting.Add(n) }

func (m *Meter) counts() Counts {
	c := Counts{Errors: m.errors.Load(), ColdStarts: m.coldStarts.Load()}
	for i := range m.latency {
		c.Latency[i] = m.latency[i].Load()
	}
	for i := range m.classes {
		c.Calls += m.classes[i].Load()
	}
	return c
}

func (m *Meter) lastFailedCall() *api.FailedCall {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastFailed
}

// totals is all that some meters have counted.
type totals struct {
	Counts
	classes [statusClasses]uint64
	seconds float64
	waiting int64
	reasons map[string]uint64
}

func (t *totals) include(m *Meter) {
	counts := m.counts()
	t.add(&counts)
	for i := range m.classes {
		t.classes[i] += m.classes[i].Load()
	}
	t.seconds += float64(m.nanoseconds.Load()) / float64(time.Second)
	t.waiting += m.waiting.Load()
	m.mu.Lock()
	defer m.mu.Unlock()
	if t.reasons == nil && m.reasons != nil {
		t.reasons = map[string]uint64{}
	}
	for reason, n := range m.reasons {
		t.reasons[reason] += n
	}
}

func (t *totals) clone() *totals {
	copied := *t
	copied.reasons = maps.Clone(t.reasons)
	return &copied
}
