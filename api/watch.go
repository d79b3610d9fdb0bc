package api

// Watch calls a function when something changes in Nomad or Consul.
type Watch struct {
	Metadata Metadata      `json:"metadata"`
	Spec     WatchSpec     `json:"spec"`
	Status   TriggerStatus `json:"status,omitzero"`
}

// WatchSpec is the part of a Watch that users write.
type WatchSpec struct {
	Source   string            `json:"source"`
	Topic    string            `json:"topic,omitempty"`
	Filter   string            `json:"filter,omitempty"`
	Prefix   string            `json:"prefix,omitempty"`
	Service  string            `json:"service,omitempty"`
	Function FunctionReference `json:"function"`
}

// Kind implements Object.
func (*Watch) Kind() Kind { return KindWatch }

// Meta implements Object.
func (w *Watch) Meta() *Metadata { return &w.Metadata }

// References implements Object.
func (w *Watch) References() []Key { return w.Spec.Function.keys(&w.Metadata) }

// Target implements Trigger.
func (w *Watch) Target() FunctionReference { return w.Spec.Function }

// Report implements EventTrigger.
func (w *Watch) Report() *TriggerStatus { return &w.Status }

func (w *Watch) spec() any { return &w.Spec }

// SetDefaults implements Object.
func (w *Watch) SetDefaults() {
	setDefault(&w.Metadata.Namespace, DefaultNamespace)
}

// Validate implements Object.
func (w *Watch) Validate() error {
	var c checker
	c.metadata(&w.Metadata)
	c.reference(w.Spec.Function)
	return c.err()
}
