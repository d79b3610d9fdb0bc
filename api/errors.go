package api

import (
	"errors"
	"fmt"
	"net/http"
)

//go:generate go tool stringer -type ErrorCode -trimprefix Error -output errorcode_string.go

// ErrorCode says what kind of failure an Error is. JSON writes it by name.
type ErrorCode int

// The error codes.
const (
	ErrorInternal ErrorCode = iota
	ErrorNotAuthorized
	ErrorNotFound
	ErrorNameExists
	ErrorInvalidArgument
	ErrorNoSpace
	ErrorNotImplemented
	ErrorChecksumFail
	ErrorSizeLimitExceeded
	ErrorRequestTimeout
	ErrorTooManyRequests
	ErrorConflict
	ErrorInUse
	ErrorUnavailable
	ErrorLoadFailed
	ErrorBuildFailed
)

var errorCodes = [...]struct {
	description string
	status      int
}{
	ErrorInternal:          {"Internal error", http.StatusInternalServerError},
	ErrorNotAuthorized:     {"Not authorized", http.StatusForbidden},
	ErrorNotFound:          {"Resource not found", http.StatusNotFound},
	ErrorNameExists:        {"Resource exists", http.StatusConflict},
	ErrorInvalidArgument:   {"Invalid argument", http.StatusBadRequest},
	ErrorNoSpace:           {"No space", http.StatusInsufficientStorage},
	ErrorNotImplemented:    {"Not implemented", http.StatusNotImplemented},
	ErrorChecksumFail:      {"Checksum verification failed", http.StatusBadRequest},
	ErrorSizeLimitExceeded: {"Size limit exceeded", http.StatusRequestEntityTooLarge},
	ErrorRequestTimeout:    {"Timed out", http.StatusGatewayTimeout},
	ErrorTooManyRequests:   {"Too many requests", http.StatusTooManyRequests},
	ErrorConflict:          {"Conflict", http.StatusConflict},
	ErrorInUse:             {"Resource in use", http.StatusConflict},
	ErrorUnavailable:       {"Unavailable", http.StatusServiceUnavailable},
	ErrorLoadFailed:        {"Code failed to load", http.StatusUnprocessableEntity},
	ErrorBuildFailed:       {"Build failed", http.StatusUnprocessableEntity},
}

func (c ErrorCode) known() ErrorCode {
	if c < 0 || int(c) >= len(errorCodes) {
		return ErrorInternal
	}
	return c
}

// Description says in words what the code means.
func (c ErrorCode) Description() string { return errorCodes[c.known()].description }

// HTTPStatus is the status that the API answers with for this code.
func (c ErrorCode) HTTPStatus() int { return errorCodes[c.known()].status }

// MarshalText implements encoding.TextMarshaler.
func (c ErrorCode) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a name that it does not know as ErrorInternal, so that
// old clients work with newer servers.
func (c *ErrorCode) UnmarshalText(text []byte) error {
	*c = ErrorInternal
	for code := range ErrorCode(len(errorCodes)) {
		if code.String() == string(text) {
			*c = code
		}
	}
	return nil
}

// Error is a failure as the API reports it.
type Error struct {
	Code    ErrorCode `json:"code"`
	Message string    `json:"message"`
	// Object is set when one change of a batch is at fault.
	Object *Key `json:"object,omitempty"`

	unanswered bool
}

// Unanswered tells a server that the client could not reach from one that answered ErrorUnavailable.
func (e *Error) Unanswered() bool { return e.unanswered }

func (e *Error) Error() string { return e.Code.Description() + ": " + e.Message }

// Errorf makes an *Error.
func Errorf(code ErrorCode, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsError finds the *Error in err, which must not be nil. FieldErrors count as
// ErrorInvalidArgument, and anything else as ErrorInternal.
func AsError(err error) *Error {
	if found, ok := errors.AsType[*Error](err); ok {
		return found
	}
	if _, ok := errors.AsType[FieldErrors](err); ok {
		return &Error{Code: ErrorInvalidArgument, Message: err.Error()}
	}
	return &Error{Code: ErrorInternal, Message: err.Error()}
}

// HasCode reports whether err is a failure with this code.
func HasCode(err error, code ErrorCode) bool {
	return err != nil && AsError(err).Code == code
}

// ErrorHeader marks a reply to a call as Bivy's own, not the function's. Its
// value is a stable reason, such as "queue_full".
const ErrorHeader = "X-Bivy-Error"

// InstanceHeader names the instance that failed during a call. The callers of a route do not get it.
const InstanceHeader = "X-Bivy-Instance"
