package deliver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/bivyfn/bivy/api"
)

// A dead letter holds a body, its headers and a result in base64, and must fit in the 1 MiB that NATS allows by default.
const (
	// MaxBody is the largest body that is stored in one message with its call.
	MaxBody = 512 << 10
	// MaxHead is the most that a stored request's URL and headers may take.
	MaxHead = 32 << 10
	// MaxResult is how much of an answer's body is stored.
	MaxResult       = 128 << 10
	maxResultHeader = 8 << 10
	maxErrorLength  = 1000
)

const (
	asyncFormat = 1
	// eventFormat is for a trigger's event, which a server that knows only async calls would deliver wrongly.
	eventFormat = 2
	// recordHeader keeps the record apart from the bodies, so that lists need not fetch those.
	recordHeader = "Bivy-Record"
	// suffixLength is the length of the last group of a UUID.
	suffixLength = 12
)

// Record is the small part of a stored call. Its Result is nil.
type Record struct {
	Format int `json:"format"`
	api.Invocation
	// Queued is when the call was accepted or last retried. It tells one round of attempts from another.
	Queued time.Time `json:"queued"`
	// Failures and Strikes are those of this round's Progress.
	Failures int `json:"failures,omitempty"`
	Strikes  int `json:"strikes,omitempty"`
	// After is the ID of a call that must end before this one is made.
	After string `json:"after,omitempty"`
}

// Call is an async call, or a trigger's event, as it is stored.
type Call struct {
	Record  `json:"-"`
	Request *Request              `json:"request,omitempty"`
	Result  *api.InvocationResult `json:"result,omitempty"`
	// Origin is what an event's trigger needs to go on with it.
	Origin json.RawMessage `json:"origin,omitempty"`
	// Parts name the messages that hold a body that is larger than MaxBody.
	Parts []string `json:"parts,omitempty"`

	sequence uint64
}

// NewCall returns an async call that is not stored yet.
func NewCall(namespace string, function api.FunctionShare, request Request) *Call {
	now := time.Now().UTC()
	return &Call{Request: &request, Record: Record{Format: asyncFormat, Queued: now, Invocation: api.Invocation{
		ID: uuid.NewString(), Namespace: namespace, Function: function.Name, Version: function.Version, State: api.InvocationQueued, Accepted: now,
	}}}
}

// NewEvent returns a trigger's event that is not stored yet, and has no function yet. id is from EventID.
func NewEvent(t api.Object, id, name string, request Request) *Call {
	call := NewCall(t.Meta().Namespace, api.FunctionShare{}, request)
	call.Format, call.ID, call.Trigger, call.Event = eventFormat, id, new(api.KeyOf(t)), name
	return call
}

// EventID is the same whenever an event comes again, so that it is stored only once. It ends
// as its trigger's UID does, so that dead letters can be counted from their subjects alone.
func EventID(triggerUID string, event ...any) string {
	id := uuid.NewSHA1(uuid.Nil, fmt.Appendln([]byte(triggerUID), event...)).String()
	return id[:len(id)-suffixLength] + triggerSuffix(triggerUID)
}

// triggerSuffix is what a trigger's UID and the IDs of its events have in common.
func triggerSuffix(id string) string { return id[max(len(id)-suffixLength, 0):] }

func decodeRecord(header nats.Header) (r Record, err error) {
	if err := json.Unmarshal([]byte(header.Get(recordHeader)), &r); err != nil || r.Format != asyncFormat && r.Format != eventFormat {
		return r, api.Errorf(api.ErrorInternal, "a stored call is not in format %d or %d, the ones that this server reads", asyncFormat, eventFormat)
	}
	return r, nil
}

// Ended reports whether the call has succeeded or is dead.
func (r *Record) Ended() bool { return !r.Finished.IsZero() }

// Progress is where a job for this call starts from.
func (r *Record) Progress() Progress {
	return Progress{Attempts: r.Attempts, Failures: r.Failures, Strikes: r.Strikes, Next: r.NextAttempt}
}

// Advance notes an attempt that has ended, and leaves the call queued.
func (r *Record) Advance(p Progress, cause error) {
	r.State, r.Attempts, r.Failures, r.Strikes, r.NextAttempt, r.Error = api.InvocationQueued, p.Attempts, p.Failures, p.Strikes, p.Next, ""
	if cause != nil {
		r.Error = fmt.Sprintf("%.*s", maxErrorLength, cause)
	}
}

func resultOf(reply *Reply) *api.InvocationResult {
	if reply == nil {
		return nil
	}
	body := append([]byte{}, reply.Body[:min(len(reply.Body), MaxResult)]...)
	result := &api.InvocationResult{Status: reply.Status, Header: reply.Header, Body: body, Truncated: reply.Truncated || len(body) < len(reply.Body)}
	if HeaderSize(reply.Header) > maxResultHeader {
		result.Header, result.Truncated = nil, true
	}
	return result
}

// HeaderSize is the bytes that header takes in HTTP/1.
func HeaderSize(header http.Header) (size int) {
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}

// requestJSON has bytes where HTTP allows text that JSON would alter.
type requestJSON struct {
	Method string      `json:"method"`
	Target []byte      `json:"target"`
	Host   string      `json:"host"`
	From   string      `json:"from"`
	Header [][2][]byte `json:"header"`
	Body   []byte      `json:"body"`
}

// MarshalJSON implements json.Marshaler.
func (r Request) MarshalJSON() ([]byte, error) {
	stored := requestJSON{Method: r.Method, Target: []byte(r.Target), Host: r.Host, From: r.From, Body: r.Body}
	for name, values := range r.Header {
		for _, value := range values {
			stored.Header = append(stored.Header, [2][]byte{[]byte(name), []byte(value)})
		}
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Request) UnmarshalJSON(data []byte) error {
	var stored requestJSON
	err := json.Unmarshal(data, &stored)
	*r = Request{Method: stored.Method, Target: string(stored.Target), Host: stored.Host, From: stored.From, Header: http.Header{}, Body: stored.Body}
	for _, pair := range stored.Header {
		r.Header[string(pair[0])] = append(r.Header[string(pair[0])], string(pair[1]))
	}
	return err
}
