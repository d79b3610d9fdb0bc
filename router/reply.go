package router

import (
	"bufio"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHeadSize = 64 << 10
	// maxInterim bounds the 1xx replies that are skipped before the real one.
	maxInterim = 16
)

var errMalformed = errors.New("malformed reply")

type field struct{ name, value string }

// reply is the head of a function's answer.
type reply struct {
	status     int
	fields     []field // with canonical names
	connection []string
	length     int64 // of the body, or -1 if it is chunked or ends with the connection
	chunked    bool
	reusable   bool // another exchange may follow on the connection
}

func (x *exchange) readHead() error {
	for range maxInterim {
		text, err := x.readLines()
		if err == nil {
			err = x.reply.parse(text, x.req.Method)
		}
		if err != nil || x.reply.status >= http.StatusOK || x.reply.status == http.StatusSwitchingProtocols {
			return err
		}
	}
	return errMalformed
}

// readLines reads through the next empty line, and returns what came before it.
// One string backs all of a reply's header names and values.
func (x *exchange) readLines() (string, error) {
	x.scratch = x.scratch[:0]
	for start := 0; ; {
		piece, err := x.in.ReadSlice('\n')
		if x.scratch = append(x.scratch, piece...); len(x.scratch) > maxHeadSize {
			return "", errMalformed
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil {
			return "", err
		}
		if line := x.scratch[start:]; len(line) == 1 || len(line) == 2 && line[0] == '\r' {
			return string(x.scratch[:start]), nil
		}
		start = len(x.scratch)
	}
}

func (r *reply) parse(text, method string) error {
	line, rest, _ := strings.Cut(text, "\n")
	version, line, _ := strings.Cut(strings.TrimSuffix(line, "\r"), " ")
	code, _, _ := strings.Cut(line, " ")
	status, err := strconv.Atoi(code)
	if err != nil || len(code) != 3 || status < 100 || version != "HTTP/1.1" && version != "HTTP/1.0" {
		return errMalformed
	}
	*r = reply{status: status, fields: r.fields, connection: r.connection[:0], length: -1}
	if err := r.parseFields(rest); err != nil {
		return err
	}
	if err := r.parseFraming(); err != nil {
		return err
	}
	if method == http.MethodHead || status < http.StatusOK || status == http.StatusNoContent || status == http.StatusNotModified {
		r.length, r.chunked = 0, false
	}
	// A careless runtime sends a body after HEAD, which the next caller would get.
	r.reusable = version == "HTTP/1.1" && (r.chunked || r.length >= 0) && method != http.MethodHead && method != http.MethodConnect &&
		!httpguts.HeaderValuesContainsToken(r.connection, "close")
	return nil
}

func (r *reply) parseFields(text string) error {
	r.fields = r.fields[:0]
	for line := range strings.Lines(text) {
		name, value, found := strings.Cut(line, ":")
		value = strings.Trim(value, " \t\r\n")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return errMalformed
		}
		r.fields = append(r.fields, field{http.CanonicalHeaderKey(name), value})
	}
	return nil
}

func (r *reply) parseFraming() error {
	for _, f := range r.fields {
		switch f.name {
		case "Connection":
			r.connection = append(r.connection, f.value)
		case "Transfer-Encoding":
			if r.chunked || !strings.EqualFold(f.value, "chunked") {
				return errMalformed
			}
			r.chunked = true
		case "Content-Length":
			length, err := strconv.ParseUint(f.value, 10, 63)
			if err != nil || r.length >= 0 && r.length != int64(length) {
				return errMalformed
			}
			r.length = int64(length)
		}
	}
	if r.chunked {
		r.length = -1
	}
	return nil
}

// relayed reports whether a function's header of this canonical name may reach the caller.
func relayed(name string) bool {
	return !hopByHop(name) && name != requestIDHeader && !strings.HasPrefix(name, "X-Bivy-")
}

func (x *exchange) copyHeaders(to http.Header) {
	r := &x.reply
	values := make([]string, 0, len(r.fields)+1) // one allocation for all
	single := func(value string) []string {
		values = append(values, value)
		return values[len(values)-1 : len(values) : len(values)]
	}
	to["Content-Type"] = nil // or net/http would guess one
	for _, f := range r.fields {
		switch earlier := to[f.name]; {
		case !relayed(f.name), x.overridden(f.name), httpguts.HeaderValuesContainsToken(r.connection, f.name), r.chunked && f.name == "Content-Length":
		case earlier == nil, f.name == "Content-Length":
			to[f.name] = single(f.value)
		default:
			to[f.name] = append(earlier, f.value)
		}
	}
	to[requestIDHeader] = single(x.id)
}
