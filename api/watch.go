package api

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// The sources of a watch.
const (
	WatchNomad         = "nomad"
	WatchConsulKV      = "consul-kv"
	WatchConsulService = "consul-service"
)

// WatchSources lists the values of WatchSpec.Source.
func WatchSources() []string { return []string{WatchNomad, WatchConsulKV, WatchConsulService} }

// WatchTopics lists the values of WatchSpec.Topic. Nomad's other topics are about tokens and the cluster's own set-up.
func WatchTopics() []string {
	return []string{"Allocation", "Deployment", "Evaluation", "Job", "Node", "Service"}
}

var watchedServicePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,254}$`)

// KindWatch is the kind of a Watch.
const KindWatch Kind = "watch"

// Watch calls a function when something changes in Nomad or Consul.
type Watch struct {
	Metadata Metadata      `json:"metadata"`
	Spec     WatchSpec     `json:"spec"`
	Status   TriggerStatus `json:"status,omitzero"`
}

// WatchSpec is the part of a Watch that users write.
type WatchSpec struct {
	// Source defaults to the one that Topic, Prefix or Service implies.
	Source string `json:"source"`
	// Topic is a topic of Nomad's event stream, for WatchNomad.
	Topic string `json:"topic,omitempty"`
	// Filter is a go-bexpr expression over the object that the function would get.
	Filter string `json:"filter,omitempty"`
	// Prefix is the start of the keys, for WatchConsulKV.
	Prefix string `json:"prefix,omitempty"`
	// Service is a service's name, for WatchConsulService.
	Service string `json:"service,omitempty"`
	// MaxRetries is how many more calls may follow a failed one. Nil means DefaultMaxRetries.
	MaxRetries *int              `json:"max_retries,omitempty"`
	Function   FunctionReference `json:"function"`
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

// Describe implements Trigger.
func (w *Watch) Describe() string { return w.Spec.Source + " " + w.Spec.Subject() }

// Rights implements Object. The operator's settings say what may be watched in Consul.
func (w *Watch) Rights() Rights {
	switch {
	case w.Spec.Topic == "Node":
		return Rights{Nodes: true}
	case w.Spec.Source == WatchNomad:
		return Rights{Capabilities: []string{"read-job"}}
	}
	return Rights{}
}

// CanOverlap implements Object. Watches take no events from one another.
func (*Watch) CanOverlap() bool { return false }

// WithoutOutput implements Object.
func (w *Watch) WithoutOutput(note string) Object {
	return &Watch{w.Metadata, w.Spec, w.Status.withoutOutput(note)}
}

// InheritStatus implements Object. The status is stored apart.
func (*Watch) InheritStatus(Object) {}

// WithStatus implements EventTrigger.
func (w *Watch) WithStatus(status TriggerStatus, _ time.Time) EventTrigger {
	return &Watch{w.Metadata, w.Spec, status}
}

// Renew implements EventTrigger.
func (w *Watch) Renew(uid string, _ time.Time) { w.Metadata.UID = uid }

func (w *Watch) spec() any { return &w.Spec }

// Subject is the topic, prefix or service, whichever the source takes.
func (s WatchSpec) Subject() string { return s.Topic + s.Prefix + s.Service }

// SetDefaults implements Object.
func (w *Watch) SetDefaults() {
	setDefault(&w.Metadata.Namespace, DefaultNamespace)
	switch s := &w.Spec; {
	case s.Prefix != "":
		setDefault(&s.Source, WatchConsulKV)
	case s.Service != "":
		setDefault(&s.Source, WatchConsulService)
	default:
		setDefault(&s.Source, WatchNomad)
	}
}

// Validate implements Object.
func (w *Watch) Validate() error {
	var c checker
	s := &w.Spec
	c.metadata(&w.Metadata)
	c.oneOf("source", s.Source, WatchSources()...)
	for _, subject := range []struct {
		source, field, value string
		check                func(string)
	}{
		{WatchNomad, "topic", s.Topic, func(topic string) { c.oneOf("topic", topic, WatchTopics()...) }},
		{WatchConsulKV, "prefix", s.Prefix, c.watchedPrefix},
		{WatchConsulService, "service", s.Service, c.watchedService},
	} {
		switch {
		case subject.source == s.Source && subject.value == "":
			c.fail(subject.field, "is required for the source %q", s.Source)
		case subject.source == s.Source:
			subject.check(subject.value)
		case subject.value != "" && slices.Contains(WatchSources(), s.Source):
			c.fail(subject.field, "goes with the source %q, not %q", subject.source, s.Source)
		}
	}
	c.filter(s.Filter)
	if s.MaxRetries != nil {
		c.between("max_retries", *s.MaxRetries, 0, 100)
	}
	c.reference(s.Function)
	return c.err()
}

func (c *checker) watchedPrefix(prefix string) {
	c.text("prefix", prefix)
	// Consul redirects such a path to its cleaned form, which may be outside what the operator allows.
	unclean := func(part string) bool { return part == "" || part == "." || part == ".." }
	if slices.ContainsFunc(strings.Split(strings.TrimSuffix(prefix, "/"), "/"), unclean) {
		c.fail("prefix", `%.80q must not start with a slash, or have an empty, "." or ".." segment`, prefix)
	} else if strings.HasPrefix(prefix, "bivy/") {
		c.fail("prefix", "keys under bivy/ are Bivy's own, and cannot be watched")
	}
}

func (c *checker) watchedService(name string) {
	if !watchedServicePattern.MatchString(name) {
		c.fail("service", "%.80q is not a service's name: use up to 255 letters, digits, dots, dashes and underscores", name)
	} else if strings.HasPrefix(strings.ToLower(name), "bivy-") {
		c.fail("service", "services named bivy-... are Bivy's own, and cannot be watched")
	}
}
