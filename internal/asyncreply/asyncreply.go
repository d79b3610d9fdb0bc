// Package asyncreply is the respond-async preference of RFC 7240, as the router and the API both speak it.
package asyncreply

import (
	"net/http"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

const preference = "respond-async"

// Preferred reports whether the caller asks for the call to be made later.
func Preferred(header http.Header) bool {
	for _, line := range header["Prefer"] {
		for item := range strings.SplitSeq(line, ",") {
			if name, _, _ := strings.Cut(item, ";"); strings.EqualFold(strings.TrimSpace(name), preference) {
				return true
			}
		}
	}
	return false
}

// Accepted tells the caller that the call is stored.
func Accepted(w http.ResponseWriter, id string) {
	w.Header().Set("Preference-Applied", preference)
	w.Header().Set(api.InvocationHeader, id)
	jsonhttp.Write(w, http.StatusAccepted, map[string]string{"id": id})
}
