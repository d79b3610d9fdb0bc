package api

import (
	"mime"
	"regexp"
	"strings"
	"time"
)

// The brokers that a Queue can read from.
const (
	QueueJetStream     = "jetstream"
	QueueNATSStreaming = "nats-streaming"
)

// QueueTypes lists the values of a queue's type. The first is the default.
func QueueTypes() []string { return []string{QueueJetStream, QueueNATSStreaming} }

// KindQueue is the kind of a Queue.
const KindQueue Kind = "queue"

// Queue calls a function with each message of a topic.
type Queue struct {
	Metadata Metadata      `json:"metadata"`
	Spec     QueueSpec     `json:"spec"`
	Status   TriggerStatus `json:"status,omitzero"`
}

// QueueSpec is the part of a Queue that users write.
type QueueSpec struct {
	// Type names the broker. It is one of QueueTypes, and defaults to QueueJetStream.
	Type  string `json:"type,omitempty"`
	Topic string `json:"topic"`
	// ResponseTopic gets the body of each successful answer.
	ResponseTopic string `json:"response_topic,omitempty"`
	// ErrorTopic gets each message that is given up on, with its failure.
	ErrorTopic string `json:"error_topic,omitempty"`
	// MaxRetries is how many more calls may follow a failed one. Nil means DefaultMaxRetries.
	MaxRetries *int `json:"max_retries,omitempty"`
	// ContentType is that of the calls. It defaults to application/json.
	ContentType string            `json:"content_type,omitempty"`
	Function    FunctionReference `json:"function"`
}

// Kind implements Object.
func (*Queue) Kind() Kind { return KindQueue }

// Meta implements Object.
func (q *Queue) Meta() *Metadata { return &q.Metadata }

// References implements Object.
func (q *Queue) References() []Key { return q.Spec.Function.keys(&q.Metadata) }

// Target implements Trigger.
func (q *Queue) Target() FunctionReference { return q.Spec.Function }

// Report implements EventTrigger.
func (q *Queue) Report() *TriggerStatus { return &q.Status }

// Describe implements Trigger.
func (q *Queue) Describe() string { return q.Spec.Topic }

// Rights implements Object.
func (*Queue) Rights() Rights { return Rights{} }

// CanOverlap implements Object. All namespaces share the topics.
func (*Queue) CanOverlap() bool { return true }

// WithoutOutput implements Object.
func (q *Queue) WithoutOutput(note string) Object {
	return &Queue{q.Metadata, q.Spec, q.Status.withoutOutput(note)}
}

// InheritStatus implements Object. The status is stored apart.
func (*Queue) InheritStatus(Object) {}

// WithStatus implements EventTrigger.
func (q *Queue) WithStatus(status TriggerStatus, _ time.Time) EventTrigger {
	return &Queue{q.Metadata, q.Spec, status}
}

// Renew implements EventTrigger. The UID stays, since it names the subscription in which the broker keeps the unread messages.
func (*Queue) Renew(string, time.Time) {}

func (q *Queue) spec() any { return &q.Spec }

// SetDefaults implements Object.
func (q *Queue) SetDefaults() {
	setDefault(&q.Metadata.Namespace, DefaultNamespace)
	setDefault(&q.Spec.Type, QueueJetStream)
	setDefault(&q.Spec.MaxRetries, new(DefaultMaxRetries))
	setDefault(&q.Spec.ContentType, "application/json")
}

// Validate implements Object.
func (q *Queue) Validate() error {
	var c checker
	c.metadata(&q.Metadata)
	s := &q.Spec
	c.oneOf("type", s.Type, QueueTypes()...)
	if s.Topic == "" {
		c.fail("topic", "is required")
	} else {
		c.queueTopic("topic", s.Topic)
	}
	c.outputTopic("response_topic", s.ResponseTopic, s.Topic)
	c.outputTopic("error_topic", s.ErrorTopic, s.Topic)
	if s.MaxRetries != nil {
		c.between("max_retries", *s.MaxRetries, 0, 100)
	}
	c.text("content_type", s.ContentType)
	if media, _, err := mime.ParseMediaType(s.ContentType); err != nil || !strings.Contains(media, "/") {
		c.fail("content_type", "%.80q is not a media type, such as text/plain", s.ContentType)
	}
	c.reference(s.Function)
	return c.err()
}

// NATS Streaming names a folder after each topic, which limits length and characters.
const maxTopic = 200

var topicPattern = regexp.MustCompile(`^[a-zA-Z0-9_:=@+-]+(\.[a-zA-Z0-9_:=@+-]+)*$`)

func (c *checker) queueTopic(field, topic string) {
	first, _, _ := strings.Cut(topic, ".")
	switch {
	case len(topic) > maxTopic:
		c.fail(field, "is longer than %d bytes", maxTopic)
	case strings.EqualFold(first, "bivy"), strings.HasPrefix(topic, "$"), strings.HasPrefix(topic, "_"):
		c.fail(field, "%q is reserved: Bivy and NATS use the topics under bivy and those that start with $ or _", topic)
	case strings.ContainsAny(topic, "*>"):
		c.fail(field, "%q has a wildcard: name one topic", topic)
	case !topicPattern.MatchString(topic):
		c.fail(field, "%q is not a topic: use words of letters, digits and _ - : = @ +, with single dots between", topic)
	}
}

func (c *checker) outputTopic(field, topic, input string) {
	switch topic {
	case "":
	case input:
		c.fail(field, "must differ from topic, or the function would be called with its own output for ever")
	default:
		c.queueTopic(field, topic)
	}
}
