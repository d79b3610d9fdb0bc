package router

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
)

// storeInMemory is Invocations that keeps what the real one does.
type storeInMemory chan *http.Request

func (s storeInMemory) Accept(r *http.Request, _, _ string, _ int) (string, error) {
	stored := httptest.NewRequest(r.Method, r.RequestURI, nil)
	stored.Header, stored.Host, stored.RemoteAddr = r.Header.Clone(), r.Host, r.RemoteAddr
	s <- stored
	return "id", nil
}

func TestForwardedHeaders(t *testing.T) {
	seen, stored := make(chan http.Header, 1), make(storeInMemory, 1)
	r, _ := serving(t, nil, func(_ http.ResponseWriter, req *http.Request) { seen <- req.Header })
	r.config.Invocations = stored
	r.proxies.trusted = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8")}
	route := &api.Route{Spec: api.RouteSpec{Path: "/async", Async: true, Function: api.FunctionReference{Name: "f"}}}
	route.SetDefaults()
	r.apply([]store.Event{{Key: api.KeyOf(route), New: route}})

	const proxy, untrusted = "10.0.0.1:5", "192.0.2.9:5"
	for _, c := range []struct{ peer, sent, want string }{
		{proxy, "", "10.0.0.1 http h"},
		{proxy, "X-Forwarded-For: 192.0.2.1|X-Forwarded-Proto: HTTPS|X-Forwarded-Host: shop:8443|X-Forwarded-Port: 8443", "192.0.2.1 https shop:8443 X-Forwarded-Port=8443"},
		{proxy, "X-Forwarded-For: 10.6.6.6, 192.0.2.1|X-Forwarded-Proto: https, http|X-Forwarded-Host: evil, shop", "192.0.2.1 http shop"},
		{proxy, "X-Forwarded-For: 6.6.6.6, 192.0.2.1:77|X-Forwarded-For: 10.0.0.2|X-Forwarded-Proto: https, http", "192.0.2.1 https h"},
		{proxy, "X-Forwarded-For: 10.0.0.3, 10.0.0.2", "10.0.0.3 http h"},
		{proxy, "X-Forwarded-For: 6.6.6.6, unknown|X-Forwarded-Proto: gopher|X-Forwarded-Host: a/b", "10.0.0.1 http h"},
		{proxy, "X-Forwarded-For: 192.0.2.1|X-Real-Ip: 6.6.6.6|Forwarded: host=evil|X_Forwarded_Port: 1", "192.0.2.1 http h X-Real-Ip=192.0.2.1"},
		{proxy, "X-Real-Ip: 192.0.2.1", "192.0.2.1 http h X-Real-Ip=192.0.2.1"},
		{"[fd00::1%eth0]:5", `Forwarded: for=6.6.6.6;host=evil, For="[2001:db8::1]:4";proto=https`, "2001:db8::1 https h"},
		{"[::ffff:10.0.0.1]:5", "X-Forwarded-For: ::ffff:192.0.2.1", "192.0.2.1 http h"},
		{untrusted, "X-Forwarded-For: 10.0.0.1|X-Forwarded-Proto: https|X-Forwarded-Host: evil|X-Forwarded-Port: 1|Forwarded: for=6.6.6.6|" +
			"X-Real-Ip: 6.6.6.6|X_Real_Ip: 6.6.6.6|True-Client-Ip: 6.6.6.6|X-Bivy-Forwarded-Host: evil|X-Bivy-Proxied: true", "192.0.2.9 http h"},
	} {
		for _, path := range []string{"/f/1", "/async"} {
			req := httptest.NewRequest("GET", path, nil)
			req.Host, req.RemoteAddr = "h", c.peer
			for line := range strings.SplitSeq(c.sent+"|Prefer: respond-async", "|") {
				if name, value, ok := strings.Cut(line, ": "); ok {
					req.Header.Add(name, value)
				}
			}
			if r.serveRoute(httptest.NewRecorder(), req); path == "/async" {
				r.Call(httptest.NewRecorder(), <-stored, api.DefaultNamespace, api.FunctionReference{Name: "f"})
			}
			header := <-seen
			var got []string
			for _, name := range []string{forwardedFor, forwardedProto, forwardedHost} {
				got = append(got, header[name]...)
				delete(header, name)
			}
			for name, values := range header {
				if !strings.HasPrefix(name, "X-Fission-") && name != requestIDHeader && name != "Prefer" {
					got = append(got, name+"="+strings.Join(values, ","))
				}
			}
			require.Equal(t, c.want, strings.Join(got, " "), "%s to %s", c.sent, path)
		}
		require.Equal(t, c.peer == untrusted, r.UntrustedProxy() == "192.0.2.9")
	}
}
