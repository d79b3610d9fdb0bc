package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/natsconn"
)

// streamKind names one of three streams. Each holds at most one message for each call.
type streamKind string

const (
	// callStream holds each request until it has finished.
	callStream streamKind = "calls"
	// resultStream holds each call's progress, and in the end its answer.
	resultStream streamKind = "results"
	// deadStream holds the request and last answer of each call that was given up on.
	deadStream streamKind = "dead"

	// partsWord stands for the namespace in the subjects of a large body's parts. No namespace has an underscore.
	partsWord = "_parts"
)

func (s streamKind) name() string { return "BIVY_ASYNC_" + strings.ToUpper(string(s)) }

func (s streamKind) subject(namespace, function, id string) string {
	return strings.Join([]string{"bivy.async", string(s), namespace, function, id}, ".")
}

// parseSubject reports false for a part.
func parseSubject(subject string) (ref Ref, ok bool) {
	words := strings.Split(subject, ".")
	if len(words) != 6 || words[3] == partsWord {
		return ref, false
	}
	return Ref{Namespace: words[3], Function: words[4], ID: words[5]}, true
}

// streamSet is a handle on each stream, which the client library wants for reading and deleting.
type streamSet struct {
	js      jetstream.JetStream
	streams map[streamKind]jetstream.Stream
}

func (all *streamSet) stream(ctx context.Context, s streamKind) (stream jetstream.Stream, err error) {
	if stream = all.streams[s]; stream == nil {
		if stream, err = all.js.Stream(ctx, s.name()); err == nil {
			// Where it is allowed, the client would read from any replica, which may lag.
			stream.CachedInfo().Config.AllowDirect = false
			all.streams[s] = stream
		}
	}
	return stream, err
}

// put writes a call whose parts, if it has any, are in the stream already.
func (all *streamSet) put(ctx context.Context, s streamKind, call Call, options ...jetstream.PublishOpt) error {
	record, err := json.Marshal(call.Record)
	if err != nil {
		return err
	}
	if len(call.Parts) > 0 {
		call.Request = new(*call.Request)
		call.Request.Body = nil
	}
	msg := nats.NewMsg(s.subject(call.Namespace, call.Function, call.ID))
	msg.Header.Set(recordHeader, string(record))
	if msg.Data, err = json.Marshal(call); err != nil {
		return err
	}
	_, err = all.js.PublishMsg(ctx, msg, options...)
	return err
}

// add writes a call with its whole request. A broker's message can be as large as NATS
// allows, which leaves no room for the rest of a call, so a large body goes ahead in parts.
func (all *streamSet) add(ctx context.Context, s streamKind, call Call, options ...jetstream.PublishOpt) (err error) {
	call.Parts = nil
	if body := call.Request.Body; len(body) > MaxBody {
		for part := range slices.Chunk(body, MaxBody) {
			// The round is in the name, so that the end of one round takes nothing from the next.
			name := fmt.Sprintf("%d-%d", call.Queued.UnixNano(), len(call.Parts))
			if call.Parts = append(call.Parts, name); err == nil {
				_, err = all.js.Publish(ctx, s.subject(partsWord, call.ID, name), part)
			}
		}
	}
	if err == nil {
		err = all.put(ctx, s, call, options...)
	}
	// After any other failure the call may be stored all the same.
	if isFull(err) {
		_ = all.removeParts(ctx, s, &call) // what is left only takes room
	}
	return err
}

// get returns nil if the stream has no such call, and leaves out its parts. function may be "*".
func (all *streamSet) get(ctx context.Context, s streamKind, namespace, function, id string) (*Call, error) {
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
	call := &Call{sequence: msg.Sequence}
	if call.Record, err = decodeRecord(msg.Header); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(msg.Data, call); err != nil || s != resultStream && call.Request == nil {
		return nil, damaged(id)
	}
	return call, nil
}

func damaged(id string) error {
	return api.Errorf(api.ErrorInternal, "the stored call %s is damaged", id)
}

// getParts completes the body of a call that get returned.
func (all *streamSet) getParts(ctx context.Context, s streamKind, call *Call) error {
	for _, name := range call.Parts {
		part, err := all.streams[s].GetLastMsgForSubject(ctx, s.subject(partsWord, call.ID, name))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return damaged(call.ID)
		} else if err != nil {
			return err
		}
		call.Request.Body = append(call.Request.Body, part.Data...)
	}
	return nil
}

// remove deletes that very message, if it is still there, and never a later one for the same call.
func (all *streamSet) remove(ctx context.Context, s streamKind, call *Call) error {
	stream, err := all.stream(ctx, s)
	if err != nil {
		return err
	}
	if err = stream.DeleteMsg(ctx, call.sequence); err != nil {
		if _, gone := stream.GetMsg(ctx, call.sequence); !errors.Is(gone, jetstream.ErrMsgNotFound) {
			return err
		}
		// A later message may use the same parts.
		if later, err := all.get(ctx, s, call.Namespace, call.Function, call.ID); err != nil || later != nil {
			return err
		}
	}
	return all.removeParts(ctx, s, call)
}

func (all *streamSet) removeParts(ctx context.Context, s streamKind, call *Call) error {
	for _, name := range call.Parts {
		stream, err := all.stream(ctx, s)
		if err == nil {
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(s.subject(partsWord, call.ID, name)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ids lists the calls in a stream, without reading them. namespace may be "*".
func (all *streamSet) ids(ctx context.Context, s streamKind, namespace string) (ids []string, err error) {
	// Not a shared handle, since Info replaces what that has cached.
	stream, err := all.js.Stream(ctx, s.name())
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(s.subject(namespace, "*", "*")))
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		if ref, ok := parseSubject(subject); ok {
			ids = append(ids, ref.ID)
		}
	}
	return ids, nil
}

// progress brings the record of a call in callStream up to date.
func (all *streamSet) progress(ctx context.Context, r Record) (Record, error) {
	note, err := all.get(ctx, resultStream, r.Namespace, r.Function, r.ID)
	if note != nil && note.Queued.Equal(r.Queued) && note.Attempts >= r.Attempts {
		return note.Record, nil
	}
	return r, err
}

// JetStream's answers when a stream that discards new messages is full, and when its account is.
const errCodeStoreFailed, errCodeAccountFull jetstream.ErrorCode = 10077, 10002

func isFull(err error) bool { return natsconn.Refused(err, errCodeStoreFailed, errCodeAccountFull) }

// isOutdated reports that a subject's last message was not the expected one. A replicated stream has a code of its own for that.
func isOutdated(err error) bool {
	return natsconn.Refused(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}
