package apiserver

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
)

// ValidateNomadUI checks the setting api.nomad_ui.
func ValidateNomadUI(address string) error {
	if address != "" && browserAddress(address) == "" {
		return fmt.Errorf("api.nomad_ui: %q is not an http or https URL", address)
	}
	return nil
}

// nomadUI is where browsers reach Nomad. It is empty if all that is known is a Unix socket.
func (s *server) nomadUI() string { return browserAddress(cmp.Or(s.NomadUI, s.Nomad.Address())) }

// browserAddress leaves out a password, as every user sees the result.
func browserAddress(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	base := strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/ui")
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: base}).String()
}
