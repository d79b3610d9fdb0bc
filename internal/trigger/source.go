// Package trigger runs the objects that call functions on events, and keeps their status.
// Each kind is a Source, in a package below this one, and the package registry lists them.
package trigger

import (
	"context"

	"github.com/bivyfn/bivy/api"
)

// Source runs all the triggers of one kind. Making one does no I/O, since servers that
// only admit triggers have it too. It may also implement the other interfaces in this file.
type Source interface {
	// Run turns the events of r.Trigger into calls, until ctx ends. It calls r.SetActive once no later
	// event can be missed. If it returns early, its error is shown in the status and it is called again.
	Run(ctx context.Context, r *Runner) error
}

// Admitter is a Source whose triggers depend on the server's configuration.
type Admitter interface {
	// Admit refuses a trigger that the server is not set up to run, before it is stored.
	Admit(t api.EventTrigger) error
}

// Resumer is a Source whose events need more than their stored request to go on.
type Resumer interface {
	// Resume sets up the delivery of a stored event. current is nil if its trigger has been deleted.
	Resume(ctx context.Context, d *Delivery, current api.EventTrigger) error
}

// Releaser is a Resumer that keeps connections between deliveries.
type Releaser interface {
	// Release closes them. No resumed delivery is running, but more may come later.
	Release()
}

// Cleaner is a Source whose triggers leave something outside Consul.
type Cleaner interface {
	// Clean is called for each deleted trigger, of any kind, until it succeeds. Then the trigger's cursor is removed.
	Clean(ctx context.Context, m *Manager, uid string) error
}

// Sources has the source of each kind.
type Sources map[api.Kind]Source

// Admit refuses a trigger that the server cannot run. It passes all other objects.
func (s Sources) Admit(o api.Object) error {
	t, ok := o.(api.EventTrigger)
	if !ok {
		return nil
	}
	switch source := s[t.Kind()].(type) {
	case nil:
		return errNoSource(t.Kind())
	case Admitter:
		return source.Admit(t)
	}
	return nil
}

// Release calls each Releaser.
func (s Sources) Release() {
	for _, source := range s {
		if releaser, ok := source.(Releaser); ok {
			releaser.Release()
		}
	}
}

func errNoSource(kind api.Kind) error {
	return api.Errorf(api.ErrorNotImplemented, "a %s cannot be run", kind)
}
