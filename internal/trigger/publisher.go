package trigger

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
)

// Caller sends a request to a function, as a route would.
type Caller interface {
	Call(w http.ResponseWriter, r *http.Request, namespace string, ref api.FunctionReference)
}

// publisher is the one way by which events reach functions.
type publisher struct {
	caller Caller
	mirror *store.Mirror
}

// message is a call to make.
type message struct {
	// method defaults to POST, and target, a path and query, to "/".
	method, target string
	header         http.Header
	body           []byte
	// keep is how many bytes of the answer's body are wanted. It is at least excerpt.
	keep int
}

// excerpt is how much of a failed call's answer goes into an error.
const excerpt = 200

// reply is a function's answer, or the router's.
type reply struct {
	status int
	header http.Header
	body   []byte
	// truncated says that the body was longer than was wanted.
	truncated bool
	keep      int
}

func (p publisher) publish(ctx context.Context, namespace string, ref api.FunctionReference, m message) reply {
	answer := reply{header: http.Header{}, keep: max(m.keep, excerpt)}
	// The router aborts an HTTP server's handler by a panic, if it finds one in the context.
	ctx = context.WithValue(ctx, http.ServerContextKey, nil)
	req, err := http.NewRequestWithContext(ctx, cmp.Or(m.method, http.MethodPost), "http://localhost"+cmp.Or(m.target, "/"), bytes.NewReader(m.body))
	if err != nil {
		answer.status, answer.body = http.StatusBadRequest, []byte(err.Error())
		return answer
	}
	if m.header != nil {
		req.Header = m.header
	}
	p.caller.Call(&answer, req, namespace, ref)
	return answer
}

// room is how many calls the target takes at once when it is fully scaled.
func (p publisher) room(namespace string, ref api.FunctionReference) int {
	least := 0
	for _, share := range ref.Shares() {
		f := p.mirror.Function(namespace, share.Name)
		if f == nil || share.Weight == 0 {
			continue
		}
		scaling := f.Spec.Scaling
		if v := f.Status.Version(share.Version); v != nil {
			scaling = v.Spec.Scaling
		}
		if n := scaling.Max * scaling.Concurrency; least == 0 || n < least {
			least = n
		}
	}
	return max(least, 1)
}

// reason is the router's own, such as "timeout", or "" for a function's whole answer.
func (r *reply) reason() string { return r.header.Get(api.ErrorHeader) }

// err is nil for a whole answer with a status below 400.
func (r *reply) err() error {
	switch {
	case r.reason() != "":
		return fmt.Errorf("the call failed: %s", r.reason())
	case r.status >= http.StatusBadRequest:
		return fmt.Errorf("the function answered %d: %q", r.status, r.body[:min(len(r.body), excerpt)])
	}
	return nil
}

func (r *reply) Header() http.Header { return r.header }

func (r *reply) WriteHeader(status int) {
	if r.status < http.StatusOK {
		r.status = status
	}
}

func (r *reply) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	kept := min(len(data), r.keep-len(r.body))
	r.body, r.truncated = append(r.body, data[:kept]...), r.truncated || kept < len(data)
	return len(data), nil
}

func (r *reply) Flush() {}
