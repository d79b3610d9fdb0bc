package api

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func routeWithCORS(s CORS) *Route {
	r := &Route{Metadata: Metadata{Name: "r"}, Spec: RouteSpec{Path: "/", Function: FunctionReference{Name: "f"}, CORS: &s}}
	r.SetDefaults()
	return r
}

func TestOriginsAreSpelledAsBrowsersSendThem(t *testing.T) {
	r := routeWithCORS(CORS{Origins: []string{"HTTPS://A.example:443/", "http://localhost:80", "http://[::1]:8080", "https://*.b.example"}})
	require.NoError(t, r.Validate())
	require.Equal(t, []string{"https://a.example", "http://localhost", "http://[::1]:8080", "https://*.b.example"}, r.Spec.CORS.Origins)
}

func TestCORSMistakesNameTheirField(t *testing.T) {
	for _, origin := range []string{"", "null", "a.example", "https://a.example/path", "https://*", "https://*a.example", "https://a.*", "https://a\n"} {
		require.ErrorContains(t, routeWithCORS(CORS{Origins: []string{origin}}).Validate(), "is not an origin", origin)
	}
	one := []string{"https://a.example"}
	for want, s := range map[string]CORS{
		"cors.origins: is required":          {},
		`cors.origins: "*" with credentials`: {Origins: []string{"*"}, Credentials: true},
		"cors.expose_headers: browsers":      {Origins: one, ExposeHeaders: []string{"*"}, Credentials: true},
		`cors.headers: "a, b"`:               {Origins: one, Headers: []string{"a, b"}},
		"cors.headers: has 65":               {Origins: one, Headers: make([]string, 65)},
		"cors.max_age":                       {Origins: one, MaxAge: Duration(25 * time.Hour)},
	} {
		require.ErrorContains(t, routeWithCORS(s).Validate(), want)
	}
}
