package trigger

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bivyfn/bivy/api"
)

// A dead letter holds all of these, in base64, and must fit in the 1 MiB that NATS allows by default.
const (
	maxAsyncBody    = 512 << 10
	maxAsyncHead    = 32 << 10
	maxResultBody   = 128 << 10
	maxResultHeader = 8 << 10
)

// storedRequest has bytes where HTTP allows text that JSON would alter.
type storedRequest struct {
	Method string      `json:"method"`
	Target []byte      `json:"target"`
	Host   string      `json:"host"`
	From   string      `json:"from"`
	Header [][2][]byte `json:"header"`
	Body   []byte      `json:"body"`
}

// Accept reads r, whose X-Fission-* headers it trusts, and returns once JetStream has the call.
func (v *Invocations) Accept(r *http.Request, namespace, function string, version int) (id string, err error) {
	f := v.mirror.Function(namespace, function)
	if f == nil {
		return "", api.Errorf(api.ErrorNotFound, "function %q", function)
	}
	spec := &f.Spec
	if pinned := f.Status.Version(version); pinned != nil {
		spec = &pinned.Spec
	}
	request, err := readRequest(r, min(spec.MaxBody, maxAsyncBody))
	if err != nil {
		return "", err
	}
	now := time.Now().UTC()
	record := callRecord{Format: recordFormat, Queued: now, Invocation: api.Invocation{
		ID: uuid.NewString(), Namespace: namespace, Function: function, Version: version, State: api.InvocationQueued, Accepted: now,
	}}
	if err = v.enqueue(r.Context(), storedCall{record: record, Request: request}); err == nil {
		v.metrics.accepted.Inc()
	}
	return record.ID, err
}

func readRequest(r *http.Request, limit int64) (*storedRequest, error) {
	stored := &storedRequest{Method: r.Method, Target: []byte(r.RequestURI), Host: r.Host, From: r.RemoteAddr}
	size := len(r.Method) + len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		// Async calls cannot upgrade, and the token is a credential.
		if name == "Upgrade" || strings.EqualFold(strings.ReplaceAll(name, "_", "-"), api.TokenHeader) {
			continue
		}
		for _, value := range values {
			stored.Header = append(stored.Header, [2][]byte{[]byte(name), []byte(value)})
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	if size > maxAsyncHead {
		return nil, api.Errorf(api.ErrorSizeLimitExceeded, "the URL and headers of an async call may have %d bytes", maxAsyncHead)
	}
	var err error
	if r.ContentLength <= limit && r.Body != nil {
		if stored.Body, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); err != nil {
			return nil, api.Errorf(api.ErrorInvalidArgument, "reading the request body: %v", err)
		}
	}
	if max(r.ContentLength, int64(len(stored.Body))) > limit {
		return nil, api.Errorf(api.ErrorSizeLimitExceeded, "the body of an async call to this function may have %d bytes", limit)
	}
	return stored, nil
}

// restoring is a Caller that gives requests the URL and origin that they came with.
type restoring struct {
	Caller
	request *storedRequest
}

func (c restoring) Call(w http.ResponseWriter, r *http.Request, namespace string, ref api.FunctionReference) {
	path, query, asked := strings.Cut(string(c.request.Target), "?")
	// Opaque keeps the caller's own escaping, but would take a leading "//" for a host.
	r.URL = &url.URL{Opaque: path, RawQuery: query, ForceQuery: asked}
	if parsed, err := url.ParseRequestURI(string(c.request.Target)); err == nil && strings.HasPrefix(path, "//") {
		r.URL = parsed
	}
	r.Host, r.RemoteAddr = c.request.Host, c.request.From
	c.Caller.Call(w, r, namespace, ref)
}

// errCodeStoreFailed is JetStream's answer when a stream that discards new messages is full.
const errCodeStoreFailed jetstream.ErrorCode = 10077

func (v *Invocations) enqueue(ctx context.Context, call storedCall, options ...jetstream.PublishOpt) error {
	js, err := v.open(ctx)
	if err == nil {
		err = v.backlog.admit(ctx, js, call)
	}
	if err == nil {
		err = callShelf.put(ctx, js, call, options...)
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch refusal.ErrorCode {
		case errCodeStoreFailed:
			return api.Errorf(api.ErrorTooManyRequests, "there is no room for more async calls: %s", refusal.Description)
		case jetstream.JSErrCodeStreamWrongLastSequence:
			return api.Errorf(api.ErrorConflict, "invocation %s is queued already", call.record.ID)
		}
	}
	return v.brokerError(err)
}
