package api

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// CORS lets web pages of other origins call a route, with the route's methods.
type CORS struct {
	// Origins are such as "https://example.com" and "https://*.example.com", or "*" for any.
	Origins []string `json:"origins"`
	// Headers are those that a page may send. It is empty for any.
	Headers []string `json:"headers,omitempty"`
	// ExposeHeaders are those of the function's reply that a page may read.
	ExposeHeaders []string `json:"expose_headers,omitempty"`
	// Credentials lets a page send cookies.
	Credentials bool `json:"credentials,omitempty"`
	// MaxAge is how long a browser may keep the answer to a preflight.
	MaxAge Duration `json:"max_age,omitempty"`
}

const (
	maxCORSEntries = 64
	defaultCORSAge = Duration(10 * time.Minute)
	// maxCORSAge is the longest that any browser honours.
	maxCORSAge = Duration(24 * time.Hour)
)

var (
	originPattern     = regexp.MustCompile(`^[a-z][a-z0-9+.-]{0,31}://((\*\.)?[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?|\[[0-9a-f:]{2,39}\])(:[1-9][0-9]{0,4})?$`)
	corsHeaderPattern = regexp.MustCompile(`^(\*|[a-zA-Z0-9_.-]{1,128})$`)
)

// setDefaults also spells origins as browsers send them.
func (s *CORS) setDefaults() {
	setDefault(&s.MaxAge, defaultCORSAge)
	for i, origin := range s.Origins {
		origin = strings.TrimSuffix(strings.ToLower(origin), "/")
		if strings.HasPrefix(origin, "https://") {
			origin = strings.TrimSuffix(origin, ":443")
		} else if strings.HasPrefix(origin, "http://") {
			origin = strings.TrimSuffix(origin, ":80")
		}
		if originPattern.MatchString(origin) {
			s.Origins[i] = origin
		}
	}
}

func (c *checker) cors(s *CORS) {
	if len(s.Origins) == 0 {
		c.fail("cors.origins", `is required: list origins such as "https://example.com", or "*" for any`)
	}
	c.corsList("cors.origins", s.Origins, originPattern, `an origin: write a scheme and host with no path, such as "https://example.com" or "https://*.example.com"`)
	c.corsList("cors.headers", s.Headers, corsHeaderPattern, "the name of a header")
	c.corsList("cors.expose_headers", s.ExposeHeaders, corsHeaderPattern, "the name of a header")
	if s.Credentials && slices.Contains(s.Origins, "*") {
		c.fail("cors.origins", `"*" with credentials would let any site act as your users: list the origins`)
	}
	if s.Credentials && slices.Contains(s.ExposeHeaders, "*") {
		c.fail("cors.expose_headers", `browsers ignore "*" with credentials: list the headers`)
	}
	if s.MaxAge < Duration(time.Second) || s.MaxAge > maxCORSAge {
		c.fail("cors.max_age", "must be between 1s and %s, not %s", maxCORSAge, s.MaxAge)
	}
}

func (c *checker) corsList(field string, entries []string, pattern *regexp.Regexp, kind string) {
	if len(entries) > maxCORSEntries {
		c.fail(field, "has %d entries, and may have %d", len(entries), maxCORSEntries)
		return
	}
	for _, entry := range entries {
		if entry != "*" && !pattern.MatchString(entry) {
			c.fail(field, "%.80q is not %s", entry, kind)
		}
	}
}
