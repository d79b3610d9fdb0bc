// Package watch calls a function with each change to objects in Nomad, or to keys and services in Consul.
package watch

import (
	"context"
	"fmt"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger"
)

// The values of X-Kubernetes-Event-Type.
const (
	added    = "ADDED"
	modified = "MODIFIED"
	removed  = "DELETED"
)

const (
	saveInterval = time.Second
	saveTimeout  = 5 * time.Second
)

// Source runs watches.
type Source struct {
	config *Config
	nomad  *nomad.Client
	consul *consul.Client
	feeds  nomadFeeds
}

var _ interface {
	trigger.Admitter
	trigger.Resumer
} = (*Source)(nil)

// New does no I/O.
func New(config *Config, nomad *nomad.Client, consul *consul.Client) *Source {
	return &Source{config: config, nomad: nomad, consul: consul}
}

// Admit refuses a watch on what the operator has not allowed.
func (s *Source) Admit(t api.EventTrigger) error { return s.config.admit(t.(*api.Watch)) }

// event is one change, ready to send.
type event struct {
	change, objectType, name string
	index                    uint64
	body                     []byte
}

// cursor is how far a watch has come.
type cursor struct {
	// Of is the source and subject. A watch that is pointed elsewhere starts afresh.
	Of       string       `json:"of"`
	Position feedPosition `json:"position,omitzero"`
	// Known is what a watch on Consul last saw, by name.
	Known map[string]knownEntry `json:"known,omitempty"`
	// Postponed is set before an event is first stored for later.
	Postponed bool `json:"postponed,omitempty"`
}

// watcher is one run of a watch, from reading its cursor until its source is lost.
type watcher struct {
	*trigger.Runner
	source *Source
	spec   api.WatchSpec
	filter filter

	cursor cursor
	saved  *trigger.Cursor
	// resumed is false until the watch has a cursor for its present subject.
	resumed bool
	unsaved bool
	savedAt time.Time

	// postponed has, by the object's name, the ID of its latest event that may still be stored.
	postponed map[string]string
	// reloadAt is the size at which postponed is read anew, which drops the events that have ended.
	reloadAt int
	// lagging, if set, reports whether the source is about to drop events that were not sent yet.
	lagging func() bool
}

// Run implements trigger.Source.
func (s *Source) Run(ctx context.Context, r *trigger.Runner) (err error) {
	watch := r.Trigger.(*api.Watch)
	if err := s.config.admitToRun(watch, r.Mirror); err != nil {
		return err
	}
	w := &watcher{Runner: r, source: s, spec: watch.Spec}
	if w.filter, err = newFilter(w.spec.Filter); err != nil {
		return err
	}
	if w.saved, err = r.Cursor(ctx, &w.cursor); err != nil {
		return err
	}
	of := w.spec.Source + ":" + w.spec.Subject()
	if w.resumed = w.cursor.Of == of; !w.resumed {
		w.cursor = cursor{Of: of, Postponed: w.cursor.Postponed}
	}
	if err := w.loadPostponed(ctx); err != nil {
		return err
	}
	// If this fails, the next run only repeats some events.
	defer func() { _ = w.save(ctx) }()
	switch w.spec.Source {
	case api.WatchConsulKV:
		return w.followConsul(ctx, w.listKeys)
	case api.WatchConsulService:
		return w.followConsul(ctx, w.listInstances)
	}
	return w.followNomad(ctx)
}

// save outlasts ctx, so that an orderly stop repeats nothing.
func (w *watcher) save(ctx context.Context) error {
	if !w.unsaved {
		return nil
	}
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer done()
	err := w.saved.Save(ctx, w.cursor)
	if err == nil {
		w.unsaved, w.savedAt = false, time.Now()
	}
	return err
}

func (w *watcher) saveIfDue(ctx context.Context) error {
	if time.Since(w.savedAt) < saveInterval {
		return nil
	}
	return w.save(ctx)
}

// wants applies the filter. An object that the filter does not fit is no match.
func (w *watcher) wants(e event) bool {
	matched, err := w.filter.matches(e.body)
	if err != nil {
		w.SetLastError(fmt.Errorf("the filter cannot be applied to %s %q: %w", e.objectType, e.name, err))
	}
	return matched
}
