// Package jsonhttp holds what the API, the router and package rpc share: JSON replies, api.Errors and bearer tokens.
package jsonhttp

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/bivyfn/bivy/api"
)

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
