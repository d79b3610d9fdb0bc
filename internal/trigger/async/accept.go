package async

import (
	"io"
	"net/http"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/trigger/deliver"
)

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
	request, err := readRequest(r, min(spec.MaxBody, deliver.MaxBody))
	if err != nil {
		return "", err
	}
	call := deliver.NewCall(namespace, api.FunctionShare{Name: function, Version: version}, *request)
	if err = v.Enqueue(r.Context(), call); err == nil {
		v.metrics.accepted.Inc()
	}
	return call.ID, err
}

func readRequest(r *http.Request, limit int64) (*deliver.Request, error) {
	stored := &deliver.Request{Method: r.Method, Target: r.RequestURI, Host: r.Host, From: r.RemoteAddr, Header: http.Header{}}
	for name, values := range r.Header {
		// Async calls cannot upgrade, and the token is a credential.
		if name != "Upgrade" && !strings.EqualFold(strings.ReplaceAll(name, "_", "-"), api.TokenHeader) {
			stored.Header[name] = values
		}
	}
	if len(r.Method)+len(r.RequestURI)+len(r.Host)+deliver.HeaderSize(stored.Header) > deliver.MaxHead {
		return nil, api.Errorf(api.ErrorSizeLimitExceeded, "the URL and headers of an async call may have %d bytes", deliver.MaxHead)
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
