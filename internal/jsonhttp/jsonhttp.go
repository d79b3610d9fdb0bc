// Package jsonhttp carries JSON requests, replies and api.Errors between Bivy's parts.
package jsonhttp

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/bivyfn/bivy/api"
)

const maxReply = 64 << 20

// Call sends in and reads out; either may be nil. The peer's api.Error comes
// back as it is, and a peer that does not answer gives api.ErrorUnavailable.
func Call(ctx context.Context, method, url, token string, in, out any) error {
	return CallThrough(ctx, Transport, method, url, token, in, out)
}

// CallThrough is Call with another transport.
func CallThrough(ctx context.Context, transport http.RoundTripper, method, url, token string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, url, &body)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return unavailable(req, err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return unavailable(req, err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		var failure api.Error
		if json.Unmarshal(data, &failure) != nil || failure.Message == "" {
			return api.Errorf(api.ErrorUnavailable, "%s answered %s", req.Host, resp.Status)
		}
		return &failure
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(data, out)
}

func unavailable(req *http.Request, err error) error {
	if cause := req.Context().Err(); cause != nil {
		return cause
	}
	return api.Errorf(api.ErrorUnavailable, "no answer from %s: %v", req.Host, err)
}

// Token returns a request's bearer token.
func Token(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// Write answers with a value.
func Write(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a caller that has left cannot be told
}

// WriteError answers with err as an api.Error.
func WriteError(w http.ResponseWriter, err error) {
	failure := api.AsError(err)
	Write(w, failure.Code.HTTPStatus(), failure)
}
