// Package api holds Bivy's public types, their validation and a client for the HTTP API.
package api

import (
	"fmt"
	"time"
)

const (
	// DefaultNamespace is where an object lives when it names no namespace.
	DefaultNamespace = "default"
	// AllNamespaces stands for every namespace in a list.
	AllNamespaces = "*"
)

// Metadata identifies an object. The server sets UID, ResourceVersion and the times.
type Metadata struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID tells apart objects that had the same name at different times.
	UID string `json:"uid,omitempty"`
	// ResourceVersion changes with every write by a user, but not with the status.
	// An update must carry the current one.
	ResourceVersion uint64 `json:"resource_version,omitempty"`
	// Project names the specs that applied the object. Pruning stays within it.
	Project string `json:"project,omitempty"`
	// Folder is where a named project has the object's spec. Pruning stays within the folders that it is given.
	Folder    string    `json:"folder,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// Object is anything that Bivy stores. Only this package's types implement it.
type Object interface {
	Kind() Kind
	Meta() *Metadata
	// SetDefaults fills in every setting that was left out.
	SetDefaults()
	// Validate reports all mistakes that show without looking at other objects,
	// as FieldErrors. Call SetDefaults first.
	Validate() error
	// References lists the objects that must exist for this one to.
	References() []Key

	// Rights is the kind's rule for access.
	Rights() Rights
	// CanOverlap says whether it claims something that all namespaces share, such as a URL or a topic.
	// Writing it then needs submit-job in each namespace that it would take from.
	CanOverlap() bool
	// WithoutOutput is its rule for readers who may not read logs. It returns the object with note in place
	// of each text that may quote users' code. It changes only a copy, since objects are shared.
	WithoutOutput(note string) Object
	// InheritStatus is its rule for status. It takes over what outlasts an update from old, which is of the same kind.
	// Nothing else of a status is kept, and a status that a user sends is never stored.
	InheritStatus(old Object)

	spec() any
}

// Rights is what a Nomad token needs to write an object, beyond submit-job in the object's namespace.
// It covers all that the object could show to a function.
type Rights struct {
	// Capabilities are those of Nomad's policies for the namespace, such as "read-job". All are needed.
	Capabilities []string
	// Nodes asks for the right to read nodes.
	Nodes bool
	// Secrets must be readable, and Volumes mountable.
	Secrets []SecretRef
	Volumes []Volume
}

// Key addresses one object.
type Key struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// KeyOf returns the address of o.
func KeyOf(o Object) Key {
	return o.Meta().key(o.Kind(), o.Meta().Name)
}

// String names the object as messages do: function "hello".
func (k Key) String() string {
	if k.Namespace == DefaultNamespace || k.Namespace == "" {
		return fmt.Sprintf("%s %q", k.Kind, k.Name)
	}
	return fmt.Sprintf("%s %q in namespace %q", k.Kind, k.Name, k.Namespace)
}

// SpecOf returns a pointer to the part of o that users write, such as a *RouteSpec.
func SpecOf(o Object) any { return o.spec() }

func (m *Metadata) key(kind Kind, name string) Key {
	return Key{Kind: kind, Namespace: m.Namespace, Name: name}
}

func setDefault[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}
