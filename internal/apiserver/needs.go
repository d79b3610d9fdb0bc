package apiserver

import (
	"slices"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/access"
)

// reach is where an endpoint's caller must have a capability.
type reach int

const (
	// nobody is the zero value, so that an endpoint that declares no need is closed.
	nobody reach = iota
	anybody
	// inNamespace is the request's. The namespace "*" stands for every one.
	inNamespace
	// filtered is inNamespace, but for "*" any namespace will do, and the handler keeps to request.covers.
	filtered
	// perObject lets any namespace do, as the handler checks each object in its own.
	perObject
	everywhere
	management
)

// need is what an endpoint asks of its caller.
type need struct {
	reach reach
	anyOf []access.Capability
}

var (
	readLogs = []access.Capability{access.ReadLogs, access.ReadFS}
	calling  = []access.Capability{access.DispatchJob, access.SubmitJob}
	overview = []access.Capability{access.ListJobs, access.ReadJob}

	needNothing    = need{reach: anybody}
	needManagement = need{reach: management}
	needOverview   = need{filtered, overview}
	needMetrics    = need{everywhere, overview}
	needList       = need{filtered, []access.Capability{access.ReadJob}}
	needRead       = need{inNamespace, []access.Capability{access.ReadJob}}
	needSubmit     = need{inNamespace, []access.Capability{access.SubmitJob}}
	needWrite      = need{perObject, []access.Capability{access.SubmitJob}}
	needSync       = need{filtered, []access.Capability{access.ReadJob, access.SubmitJob}}
	needCall       = need{inNamespace, calling}
	needLogs       = need{inNamespace, readLogs}
	needLogList    = need{filtered, readLogs}
	// Only the caller of an async call learns its ID, unless through a list.
	needResult = need{inNamespace, slices.Concat(calling, readLogs)}
	// The workflow engine knows no namespaces, and never sees the token.
	needEngine = need{everywhere, []access.Capability{access.SubmitJob}}
)

// authorize identifies the caller. A reply that goes on for long calls it again.
func (s *server) authorize(r *request) (err error) {
	n := r.need
	switch n.reach {
	case nobody:
		return api.Errorf(api.ErrorInternal, "this route does not say who may use it")
	case anybody:
		return nil
	}
	if r.caller, err = s.Access.Identify(r.Context(), r.Header.Get(api.TokenHeader)); err != nil {
		return err
	}
	switch {
	case n.reach == management:
		return r.caller.RequireManagement()
	case n.reach == everywhere:
		return r.caller.Require(api.AllNamespaces, n.anyOf...)
	case n.reach == filtered && r.namespace == api.AllNamespaces:
		return r.caller.RequireSomewhere(n.anyOf...)
	case n.reach == perObject && r.caller.RequireSomewhere(n.anyOf...) == nil:
		return nil
	}
	return r.caller.Require(r.namespace, n.anyOf...)
}

// covers reports whether a namespace was asked for, and may be shown.
func (r *request) covers(namespace string) bool {
	return r.namespace == namespace || r.namespace == api.AllNamespaces && r.caller.May(namespace, r.need.anyOf...)
}

// covered lists the namespaces that have objects and that the request covers. It may hold api.AllNamespaces instead.
func (s *server) covered(r *request) []string {
	if r.namespace != api.AllNamespaces || r.caller.May(api.AllNamespaces, r.need.anyOf...) {
		return []string{r.namespace}
	}
	return s.coveredInUse(r)
}

// coveredInUse is covered, but always by name.
func (s *server) coveredInUse(r *request) []string {
	return slices.DeleteFunc(s.Mirror.Namespaces(), func(namespace string) bool { return !r.covers(namespace) })
}

// Routes lists the API's routes as "METHOD /path/:parameter", so that tests can try each one.
func Routes() (routes []string) {
	for _, e := range new(server).endpoints() {
		routes = append(routes, e.method+" "+e.path)
	}
	return routes
}
