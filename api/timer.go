package api

import (
	"strings"
	"time"
)

// KindTimer is the kind of a Timer.
const KindTimer Kind = "timer"

const nextRunsShown = 5

// Timer calls a function on a schedule.
type Timer struct {
	Metadata Metadata      `json:"metadata"`
	Spec     TimerSpec     `json:"spec"`
	Status   TriggerStatus `json:"status,omitzero"`
}

// TimerSpec is the part of a Timer that users write.
type TimerSpec struct {
	// Cron has a crontab's five fields, or is a descriptor such as "@daily" or "@every 5m".
	Cron string `json:"cron"`
	// Seconds lets Cron have six fields, with seconds first. Nomad reads six as minute to year.
	Seconds bool `json:"seconds,omitempty"`
	// CrontabDays is set by SetDefaults when both day fields are restricted, and one has a star in a step or a list.
	// A stored timer of that form without it was written for the rule that only a plain star counts.
	CrontabDays bool `json:"crontab_days,omitempty"`
	// TimeZone is an IANA name. It defaults to UTC.
	TimeZone string            `json:"time_zone,omitempty"`
	Function FunctionReference `json:"function"`
}

// Kind implements Object.
func (*Timer) Kind() Kind { return KindTimer }

// Meta implements Object.
func (t *Timer) Meta() *Metadata { return &t.Metadata }

// References implements Object.
func (t *Timer) References() []Key { return t.Spec.Function.keys(&t.Metadata) }

// Target implements Trigger.
func (t *Timer) Target() FunctionReference { return t.Spec.Function }

// Report implements EventTrigger.
func (t *Timer) Report() *TriggerStatus { return &t.Status }

// Describe implements Trigger.
func (t *Timer) Describe() string { return t.Spec.Cron + " " + t.Spec.TimeZone }

// Rights implements Object.
func (*Timer) Rights() Rights { return Rights{} }

// CanOverlap implements Object. A timer claims nothing outside its namespace.
func (*Timer) CanOverlap() bool { return false }

// WithoutOutput implements Object.
func (t *Timer) WithoutOutput(note string) Object {
	return &Timer{t.Metadata, t.Spec, t.Status.withoutOutput(note)}
}

// InheritStatus implements Object. The status is stored apart.
func (*Timer) InheritStatus(Object) {}

// WithStatus implements EventTrigger.
func (t *Timer) WithStatus(status TriggerStatus, now time.Time) EventTrigger {
	status.NextRuns = nil
	// If the schedule is not valid, the last error says why.
	if next, err := t.Spec.Schedule(); err == nil {
		for at := next(now); !at.IsZero() && len(status.NextRuns) < nextRunsShown; at = next(at) {
			status.NextRuns = append(status.NextRuns, at)
		}
	}
	return &Timer{t.Metadata, t.Spec, status}
}

// Renew implements EventTrigger. A timer without a cursor counts its slots from UpdatedAt.
func (t *Timer) Renew(uid string, now time.Time) { t.Metadata.UID, t.Metadata.UpdatedAt = uid, now }

func (t *Timer) spec() any { return &t.Spec }

// SetDefaults implements Object.
func (t *Timer) SetDefaults() {
	t.Spec.CrontabDays = hasPartialStar(t.Spec.Cron)
	setDefault(&t.Metadata.Namespace, DefaultNamespace)
	setDefault(&t.Spec.TimeZone, "UTC")
}

// Validate implements Object.
func (t *Timer) Validate() error {
	var c checker
	c.metadata(&t.Metadata)
	if fields := strings.Fields(t.Spec.Cron); len(fields) == 6 && !t.Spec.Seconds {
		c.fail("cron", "%.80q has six fields, which Nomad reads as minute to year, and Bivy as second to weekday. "+
			"For Nomad's meaning, drop the last field. For seconds, set seconds = true, or pass -seconds", t.Spec.Cron)
	} else {
		c.schedule(t.Spec)
	}
	c.reference(t.Spec.Function)
	return c.err()
}
