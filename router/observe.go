package router

import (
	"net/http"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/accesslog"
	"github.com/bivyfn/bivy/internal/observe/traffic"
	"github.com/bivyfn/bivy/internal/store"
)

// Traffic returns the counts of this router's calls. The caller runs the Recorder.
func (r *Router) Traffic() *traffic.Recorder { return r.fleet.traffic }

func newRecorder(mirror *store.Mirror) *traffic.Recorder {
	return traffic.NewRecorder(func(id traffic.Function) bool {
		f := mirror.Function(id.Namespace, id.Name)
		return f != nil && f.Metadata.UID == id.UID
	})
}

func (f *fleet) meterFor(t target) *traffic.Meter {
	return f.traffic.Meter(traffic.Function{Namespace: t.id.Namespace, Name: t.id.Function, UID: t.id.UID})
}

// observe sees every finished call, once.
func (c *call) observe(duration time.Duration) {
	fleet, id := c.router.fleet, &c.target.id
	if c.meter == nil && c.failed != nil {
		c.meter = fleet.meterFor(c.target)
	}
	// A request that the router itself has answered well, such as by storing it, is no call of a function.
	if c.meter != nil {
		c.meter.Record(c.status, duration, c.cold)
		if c.failed != nil || c.status >= http.StatusInternalServerError {
			c.recordFailure()
		}
	}
	if fleet.AccessLog != nil {
		e := accesslog.NewEntry(c.req, c.id, duration)
		if c.origin.proxied {
			e.Client = c.origin.client.String()
		}
		e.Namespace, e.Function, e.Version = id.Namespace, id.Function, id.Number
		e.Status, e.Reason, e.Cold, e.Worker = c.status, c.reason(), c.cold, c.worker
		fleet.AccessLog.Add(e)
	}
	if log := fleet.Logger; log.IsTrace() || c.failed != nil && log.IsDebug() {
		log.Debug("call", "namespace", id.Namespace, "function", id.Function, "version", id.Number,
			"status", c.status, "reason", c.reason(), "duration", duration, "cold", c.cold, "request_id", c.id)
	}
}

func (c *call) reason() string {
	if c.failed == nil {
		return ""
	}
	return c.failed.reason
}

func (c *call) recordFailure() {
	failed := api.FailedCall{Time: time.Now().UTC(), Version: c.target.id.Number, Status: c.status, RequestID: c.id}
	if f := c.failed; f != nil {
		c.meter.RecordReason(f.reason)
		if f.status >= http.StatusInternalServerError || f.status == http.StatusTooManyRequests {
			failed.Reason, failed.Message = f.reason, f.message
		} else if c.status < http.StatusInternalServerError {
			return // the caller's doing
		}
	}
	c.meter.RecordError(failed)
}
