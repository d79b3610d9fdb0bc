package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

// shelf is a stream that holds at most one message for each async call.
type shelf string

const (
	// callShelf holds each request until it has finished.
	callShelf shelf = "calls"
	// resultShelf holds each call's progress, and in the end its answer.
	resultShelf shelf = "results"
	// deadShelf holds the request and last answer of each call that was given up on.
	deadShelf shelf = "dead"
)

func (s shelf) stream() string { return "BIVY_ASYNC_" + strings.ToUpper(string(s)) }

func (s shelf) subject(namespace, function, id string) string {
	return strings.Join([]string{"bivy.async", string(s), namespace, function, id}, ".")
}

const (
	recordFormat = 1
	// recordHeader keeps the record apart from the bodies, so that lists need not fetch those.
	recordHeader = "Bivy-Record"
)

// callRecord is the small part of a stored call. Its Result is nil.
type callRecord struct {
	Format int `json:"format"`
	api.Invocation
	// Queued is when the call was accepted or last retried. It tells one round of attempts from another.
	Queued time.Time `json:"queued"`
	// Failures counts against max_retries, in this round.
	Failures int `json:"failures,omitempty"`
}

func (r *callRecord) finished() bool { return !r.Finished.IsZero() }

// storedCall is one message of a shelf.
type storedCall struct {
	record   callRecord
	sequence uint64
	Request  *storedRequest        `json:"request,omitempty"`
	Result   *api.InvocationResult `json:"result,omitempty"`
}

func decodeRecord(header nats.Header) (r callRecord, err error) {
	if err := json.Unmarshal([]byte(header.Get(recordHeader)), &r); err != nil || r.Format != recordFormat {
		return r, api.Errorf(api.ErrorInternal, "a stored async call is not in format %d, the only one that this server reads", recordFormat)
	}
	return r, nil
}

func (s shelf) put(ctx context.Context, js jetstream.JetStream, call storedCall, options ...jetstream.PublishOpt) error {
	record, err := json.Marshal(call.record)
	if err != nil {
		return err
	}
	msg := nats.NewMsg(s.subject(call.record.Namespace, call.record.Function, call.record.ID))
	msg.Header.Set(recordHeader, string(record))
	if msg.Data, err = json.Marshal(call); err != nil {
		return err
	}
	_, err = js.PublishMsg(ctx, msg, options...)
	return err
}

// shelves reads and deletes, for which the client library wants a handle on each stream.
type shelves struct {
	js      jetstream.JetStream
	streams map[shelf]jetstream.Stream
}

func (v *Invocations) shelves(ctx context.Context) (*shelves, error) {
	js, err := v.open(ctx)
	return &shelves{js, map[shelf]jetstream.Stream{}}, err
}

func (all *shelves) stream(ctx context.Context, s shelf) (stream jetstream.Stream, err error) {
	if stream = all.streams[s]; stream == nil {
		if stream, err = all.js.Stream(ctx, s.stream()); err == nil {
			all.streams[s] = stream
		}
	}
	return stream, err
}

// get returns nil if the shelf has no such call. function may be "*".
func (all *shelves) get(ctx context.Context, s shelf, namespace, function, id string) (*storedCall, error) {
	stream, err := all.stream(ctx, s)
	if err != nil {
		return nil, err
	}
	msg, err := stream.GetLastMsgForSubject(ctx, s.subject(namespace, function, id))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	call := &storedCall{sequence: msg.Sequence}
	if call.record, err = decodeRecord(msg.Header); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(msg.Data, call); err != nil || s != resultShelf && call.Request == nil {
		return nil, api.Errorf(api.ErrorInternal, "the stored async call %s is damaged", id)
	}
	return call, nil
}

// remove deletes that very message, if it is still there, and never a later one for the same call.
func (all *shelves) remove(ctx context.Context, s shelf, call *storedCall) error {
	stream, err := all.stream(ctx, s)
	if err != nil {
		return err
	}
	if err = stream.DeleteMsg(ctx, call.sequence); err != nil {
		if _, gone := stream.GetMsg(ctx, call.sequence); errors.Is(gone, jetstream.ErrMsgNotFound) {
			return nil
		}
	}
	return err
}

// progress brings the record of a call on callShelf up to date.
func (all *shelves) progress(ctx context.Context, r callRecord) (callRecord, error) {
	latest, err := all.get(ctx, resultShelf, r.Namespace, r.Function, r.ID)
	if latest != nil && latest.record.Queued.Equal(r.Queued) {
		return latest.record, nil
	}
	return r, err
}
