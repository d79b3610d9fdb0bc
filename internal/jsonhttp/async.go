package jsonhttp

import (
	"net/http"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// respondAsync is the preference of RFC 7240 for a call that is made later.
const respondAsync = "respond-async"

// PrefersAsync reports whether the caller asks for the call to be made later.
func PrefersAsync(header http.Header) bool {
	for _, line := range header["Prefer"] {
		for item := range strings.SplitSeq(line, ",") {
			if name, _, _ := strings.Cut(item, ";"); strings.EqualFold(strings.TrimSpace(name), respondAsync) {
				return true
			}
		}
	}
	return false
}

// WriteAccepted tells the caller that the call is stored.
func WriteAccepted(w http.ResponseWriter, id string) {
	w.Header().Set("Preference-Applied", respondAsync)
	w.Header().Set(api.InvocationHeader, id)
	Write(w, http.StatusAccepted, map[string]string{"id": id})
}
