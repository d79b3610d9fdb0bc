package apiserver

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

// Invocations keeps async calls and dead letters.
type Invocations interface {
	Accept(r *http.Request, namespace, function string, version int) (id string, err error)
	Get(ctx context.Context, namespace, id string) (*api.Invocation, error)
	List(ctx context.Context, namespace string, q api.InvocationQuery) (*api.Page[api.Invocation], error)
	Retry(ctx context.Context, namespace, id string) (*api.Invocation, error)
	Delete(ctx context.Context, namespace, id string) error
	// Expand returns the one ID that starts with prefix.
	Expand(ctx context.Context, namespace, prefix string) (string, error)
}

// invocationIDLength is that of a UUID.
const invocationIDLength = 36

func (s *server) invocationEndpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, "/v1/invocations", "", needLogList, s.listInvocations},
		{http.MethodGet, "/v1/invocations/:id", "", needResult, s.getInvocation},
		{http.MethodDelete, "/v1/invocations/:id", "", needSubmit, s.deleteInvocation},
		{http.MethodPost, "/v1/invocations/:id/retry", jsonType, needCall, s.retryInvocation},
	}
}

// dispatch makes a call now, or stores it if the caller prefers that.
func (s *server) dispatch(r *request, ref api.FunctionReference, call *http.Request) error {
	if !jsonhttp.PrefersAsync(call.Header) {
		s.Caller.Call(r.w, call, r.namespace, ref)
		return nil
	}
	id, err := s.Invocations.Accept(call, r.namespace, ref.Name, ref.Version)
	if err == nil {
		r.w.Header().Set("Location", "/v1/invocations/"+id+"?namespace="+url.QueryEscape(r.namespace))
		jsonhttp.WriteAccepted(r.w, id)
	}
	return err
}

func (s *server) listInvocations(r *request) (any, error) {
	q := api.InvocationQuery{Function: r.query("function"), State: api.InvocationState(r.query("state")), After: r.query("after")}
	if text := r.query("limit"); text != "" {
		var err error
		if q.Limit, err = strconv.Atoi(text); err != nil {
			return nil, api.Errorf(api.ErrorInvalidArgument, "limit: %.40q is not a whole number", text)
		}
	}
	page, err := s.Invocations.List(r.Context(), r.namespace, q)
	if err == nil {
		page.Items = slices.DeleteFunc(page.Items, func(call api.Invocation) bool { return !r.covers(call.Namespace) })
	}
	return page, err
}

// invocationID completes a prefix. Trying prefixes would give IDs away, so that takes the right to list them.
func (s *server) invocationID(r *request) (string, error) {
	id := r.params.ByName("id")
	if len(id) >= invocationIDLength {
		return id, nil
	}
	if !r.caller.May(r.namespace, needLogList.anyOf...) {
		return "", api.Errorf(api.ErrorNotFound, "invocation %q: give its whole ID, since this token may not list invocations", id)
	}
	return s.Invocations.Expand(r.Context(), r.namespace, id)
}

func (s *server) getInvocation(r *request) (any, error) {
	id, err := s.invocationID(r)
	if err != nil {
		return nil, err
	}
	call, err := s.Invocations.Get(r.Context(), r.namespace, id)
	// The right to call does not cover what others have sent, and a watch's event may hold a job.
	if err == nil && (!r.caller.May(r.namespace, needLogs.anyOf...) || !r.caller.May(r.namespace, needRead.anyOf...)) {
		call.Request = nil
	}
	return call, err
}

func (s *server) retryInvocation(r *request) (any, error) {
	id, err := s.invocationID(r)
	if err != nil {
		return nil, err
	}
	return s.Invocations.Retry(r.Context(), r.namespace, id)
}

func (s *server) deleteInvocation(r *request) (any, error) {
	id, err := s.invocationID(r)
	if err == nil {
		err = s.Invocations.Delete(r.Context(), r.namespace, id)
	}
	return r.noContent(err)
}
