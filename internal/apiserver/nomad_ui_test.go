package apiserver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNomadsAddressIsMadeFitForBrowsers(t *testing.T) {
	for address, want := range map[string]string{
		"http://127.0.0.1:4646":         "http://127.0.0.1:4646",
		"https://ada:secret@nomad.test": "https://nomad.test",
		"https://nomad.test/ui/":        "https://nomad.test",
		"unix:///run/nomad.sock":        "",
		"javascript:alert(1)":           "",
		"nomad.test:4646":               "",
	} {
		require.Equal(t, want, browserAddress(address), address)
		require.Equal(t, want == "", ValidateNomadUI(address) != nil, address)
	}
}
