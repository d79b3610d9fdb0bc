package router

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rs/cors"

	"github.com/bivyfn/bivy/api"
)

const (
	corsPrefix          = "Access-Control-"
	requestMethodHeader = "Access-Control-Request-Method"
	allowMethodsHeader  = "Access-Control-Allow-Methods"
)

// newCORS returns nil for a route without CORS.
//
// The route table decides on methods, since package cors cannot allow any. That
// package always allows OPTIONS, so it is asked about no other method.
func newCORS(spec *api.RouteSpec) *cors.Cors {
	s := spec.CORS
	if s == nil {
		return nil
	}
	headers := slices.Clone(s.Headers)
	exposed := slices.Concat(s.ExposeHeaders, []string{requestIDHeader, api.ErrorHeader, "Retry-After"})
	if len(headers) == 0 {
		headers = []string{"*"}
	}
	if spec.BearerKey != "" {
		headers, exposed = append(headers, "Authorization"), append(exposed, "WWW-Authenticate")
	}
	if spec.Async {
		headers, exposed = append(headers, "Prefer"), append(exposed, "Preference-Applied", api.InvocationHeader)
	}
	return cors.New(cors.Options{
		AllowedOrigins: s.Origins, AllowedHeaders: headers, ExposedHeaders: exposed,
		AllowCredentials: s.Credentials, MaxAge: int(time.Duration(s.MaxAge).Seconds()),
	})
}

func isPreflight(req *http.Request) bool {
	return req.Method == http.MethodOptions && req.Header.Get(requestMethodHeader) != ""
}

// answerPreflight answers for the route that the real request would take. It
// reports false if that route has no CORS, which leaves the matter to the function.
func (c *call) answerPreflight(host, path string) bool {
	method := c.req.Header.Get(requestMethodHeader)
	wanted := c.router.routes.match(method, host, path).route
	if wanted == nil || wanted.cors == nil {
		return false
	}
	question := &http.Request{Method: http.MethodOptions, Header: c.req.Header.Clone()}
	question.Header.Set(requestMethodHeader, http.MethodOptions)
	header := c.w.Header()
	wanted.cors.HandlerFunc(headerOnly{c.w}, question)
	if header[allowMethodsHeader] != nil {
		header.Set(allowMethodsHeader, method)
	}
	header.Set(requestIDHeader, c.id)
	c.beginAnswer(http.StatusNoContent)
	c.w.WriteHeader(http.StatusNoContent)
	return true
}

// headerOnly keeps package cors from sending a head that is not finished.
type headerOnly struct{ http.ResponseWriter }

func (headerOnly) WriteHeader(int) {}

// allowOrigin adds r's CORS headers to whatever answer follows, the router's own included.
func (c *call) allowOrigin(r *route) {
	// A preflight that has come this far asks about some other route.
	if r != nil && r.cors != nil && !isPreflight(c.req) {
		r.cors.HandlerFunc(c.w, &http.Request{Method: http.MethodOptions, Header: http.Header{"Origin": c.req.Header["Origin"]}})
	}
}

// overridden reports whether the route's CORS replaces the function's header of this canonical name.
func (c *call) overridden(name string) bool {
	return c.route != nil && c.route.cors != nil && strings.HasPrefix(name, corsPrefix)
}
