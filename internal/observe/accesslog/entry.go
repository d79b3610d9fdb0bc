package accesslog

import (
	"cmp"
	"net"
	"net/http"
	"strings"
	"time"
)

// maxText bounds each piece of a caller's text, and with it the backlog's memory.
const maxText = 512

// Entry is one line of the log.
type Entry struct {
	Time      time.Time `json:"time"`
	RequestID string    `json:"request_id"`
	TraceID   string    `json:"trace_id,omitempty"`
	Client    string    `json:"client,omitempty"`
	Method    string    `json:"method"`
	Host      string    `json:"host,omitempty"`
	Path      string    `json:"path"`
	Namespace string    `json:"namespace,omitempty"`
	Function  string    `json:"function,omitempty"`
	Version   int       `json:"version,omitempty"`
	Worker    string    `json:"worker,omitempty"`
	Status    int       `json:"status"`
	Reason    string    `json:"reason,omitempty"`
	Duration  float64   `json:"duration_ms"`
	Cold      bool      `json:"cold,omitempty"`
}

// NewEntry describes a request that ends now, and keeps no part of it. It leaves out the query, which may hold credentials.
func NewEntry(req *http.Request, id string, duration time.Duration) *Entry {
	client, _, _ := net.SplitHostPort(req.RemoteAddr) // a trigger's call has none
	path := req.URL.EscapedPath()
	if strings.HasPrefix(req.URL.Opaque, "/") { // as an async call has it
		path = req.URL.Opaque
	}
	return &Entry{
		Time: time.Now().UTC(), RequestID: clip(id), TraceID: clip(traceID(req.Header)), Client: client,
		Method: clip(req.Method), Host: clip(req.Host), Path: clip(cmp.Or(path, "/")), Duration: float64(duration.Microseconds()) / 1000,
	}
}

func clip(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }

// traceID returns that of a valid W3C traceparent, or "".
func traceID(header http.Header) string {
	given := header["Traceparent"]
	if len(given) != 1 {
		return ""
	}
	fields := strings.SplitN(given[0], "-", 5)
	// Only later versions may have more fields.
	if len(fields) < 4 || fields[0] == "ff" || fields[0] == "00" && len(fields) > 4 {
		return ""
	}
	for i, length := range [...]int{2, 32, 16, 2} {
		if len(fields[i]) != length || strings.Trim(fields[i], "0123456789abcdef") != "" {
			return ""
		}
	}
	if strings.Trim(fields[1], "0") == "" || strings.Trim(fields[2], "0") == "" {
		return ""
	}
	return fields[1]
}
