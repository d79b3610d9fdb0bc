package binary

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// requestEnv describes a call as CGI does. Only the router can set X-Forwarded-* and X-Fission-*.
func requestEnv(r *http.Request) []string {
	client, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ",")
	scheme := cmp.Or(r.Header.Get("X-Forwarded-Proto"), "http")
	env := []string{
		"REQUEST_METHOD=" + r.Method,
		"REQUEST_URI=" + r.RequestURI,
		"QUERY_STRING=" + r.URL.RawQuery,
		"CONTENT_TYPE=" + r.Header.Get("Content-Type"),
		"HTTP_HOST=" + cmp.Or(r.Header.Get("X-Forwarded-Host"), r.Host),
		"REMOTE_ADDR=" + strings.TrimSpace(client),
		"REQUEST_SCHEME=" + scheme,
	}
	if scheme == "https" {
		env = append(env, "HTTPS=on")
	}
	params, _ := url.ParseQuery(r.Header.Get("X-Fission-Route-Params")) // the router encoded them
	for name, values := range params {
		if !strings.ContainsRune(values[0], 0) {
			env = append(env, "ROUTE_PARAM_"+strings.ReplaceAll(name, "-", "_")+"="+values[0])
		}
	}
	if !strings.ContainsRune(r.URL.Path, 0) {
		env = append(env, "PATH_INFO="+r.URL.Path)
	}
	if r.ContentLength >= 0 {
		env = append(env, "CONTENT_LENGTH="+strconv.FormatInt(r.ContentLength, 10))
	}
	for name, values := range r.Header {
		// HTTP_PROXY would redirect the program's own requests, and X_Fission_A
		// would pass for the X-Fission-A that only the router may set.
		if name == "Proxy" || strings.Contains(name, "_") && !strings.HasPrefix(name, "X-Fission-Params-") {
			continue
		}
		value := strings.Join(values, ", ")
		if name == "Cookie" {
			value = strings.Join(values, "; ")
		}
		name = "HTTP_" + strings.ToUpper(name)
		env = append(env, name+"="+value)
		if plain := strings.ReplaceAll(name, "-", "_"); plain != name {
			env = append(env, plain+"="+value)
		}
	}
	return env
}
