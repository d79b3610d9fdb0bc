package api

// Queue calls a function with each message of a topic.
type Queue struct {
	Metadata Metadata      `json:"metadata"`
	Spec     QueueSpec     `json:"spec"`
	Status   TriggerStatus `json:"status,omitzero"`
}

// QueueSpec is the part of a Queue that users write.
type QueueSpec struct {
	Type          string            `json:"type,omitempty"`
	Topic         string            `json:"topic"`
	ResponseTopic string            `json:"response_topic,omitempty"`
	ErrorTopic    string            `json:"error_topic,omitempty"`
	MaxRetries    int               `json:"max_retries"`
	ContentType   string            `json:"content_type,omitempty"`
	Function      FunctionReference `json:"function"`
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

func (q *Queue) spec() any { return &q.Spec }

// SetDefaults implements Object.
func (q *Queue) SetDefaults() {
	setDefault(&q.Metadata.Namespace, DefaultNamespace)
}

// Validate implements Object.
func (q *Queue) Validate() error {
	var c checker
	c.metadata(&q.Metadata)
	c.reference(q.Spec.Function)
	return c.err()
}
