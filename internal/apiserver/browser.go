package apiserver

import (
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// checkBrowser keeps web pages from driving the API through a user's browser.
// The Host check stops DNS rebinding; the others stop cross-site requests.
func (s *server) checkBrowser(r *http.Request, accepts string) error {
	if err := s.checkHost(r); err != nil {
		return err
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return api.Errorf(api.ErrorNotAuthorized, "pages from %.260q may not use the API", origin)
		}
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return api.Errorf(api.ErrorNotAuthorized, "other sites' pages may not use the API")
	}
	if declared, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); accepts != "" && declared != accepts {
		return api.Errorf(api.ErrorInvalidArgument, "the Content-Type must be %s", accepts)
	}
	return nil
}

func (s *server) checkHost(r *http.Request) error {
	if host := (&url.URL{Host: r.Host}).Hostname(); !s.isOwnName(host) {
		return api.Errorf(api.ErrorNotAuthorized, "the host name %.260q is not in the API's allowed_hosts", host)
	}
	return nil
}

func (s *server) isOwnName(host string) bool {
	host = strings.TrimSuffix(host, ".")
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return true
	}
	return slices.ContainsFunc(s.AllowedHosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}
