package secrets

import "github.com/bivyfn/bivy/api"

// Snapshot is a variable as it was read once, and never changes. nil stands for one that has not been read.
type Snapshot struct {
	Items map[string]string
	// Index is 0 if Nomad has no such variable.
	Index uint64
}

// String keeps the items out of anything that prints them by mistake.
func (Snapshot) String() string { return "[secret]" }

// Value returns the item that ref names. It fails with api.ErrorUnavailable for a variable that has not been read.
func (s *Snapshot) Value(namespace string, ref api.SecretRef) (Value, error) {
	if s == nil {
		return Value{}, api.Errorf(api.ErrorUnavailable, "the Nomad variable %q has not been read yet", ref.Path())
	}
	if s.Index == 0 {
		return Value{}, api.Errorf(api.ErrorNotFound, "Nomad has no variable %q in the namespace %q; make it with `nomad var put`", ref.Path(), namespace)
	}
	text, ok := s.Items[ref.Key()]
	if !ok {
		return Value{}, api.Errorf(api.ErrorNotFound, "the Nomad variable %q in the namespace %q has no key %q", ref.Path(), namespace, ref.Key())
	}
	return Value{text, s.Index}, nil
}

func (s *Snapshot) index() uint64 {
	if s == nil {
		return 0
	}
	return s.Index
}
