package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/jsonhttp"
	"github.com/bivyfn/bivy/internal/signing"
)

const tokenParam = "token"

// Guard says who holds a token, or refuses it. It runs before any of the request's body is read.
type Guard[Caller any] func(r *http.Request, token string) (Caller, error)

// Signed admits the tokens that the cluster has signed for a scope and subject.
func Signed(cluster *signing.Verifier, scope, subject string) Guard[signing.Claims] {
	return func(_ *http.Request, token string) (signing.Claims, error) {
		claims, err := cluster.Verify(token, scope, subject)
		if err != nil {
			err = api.Errorf(api.ErrorNotAuthorized, "%v", err)
		}
		return claims, err
	}
}

// Handle serves a method to the callers whom guard admits.
func Handle[Caller, In, Out any](mux *http.ServeMux, guard Guard[Caller], m Method[In, Out], handle func(context.Context, Caller, In) (Out, error)) {
	mux.Handle(m.Verb+" "+m.Path, guard.protect(jsonhttp.Token, func(caller Caller, w http.ResponseWriter, r *http.Request) error {
		in, err := m.decode(w, r)
		if err != nil {
			return api.Errorf(api.ErrorInvalidArgument, "the request is malformed: %v", err)
		}
		out, err := handle(r.Context(), caller, in)
		if err == nil {
			jsonhttp.Write(w, http.StatusOK, out)
		}
		return err
	}))
}

func (m Method[In, Out]) decode(w http.ResponseWriter, r *http.Request) (in In, err error) {
	if m.Verb == http.MethodPost {
		err = json.NewDecoder(http.MaxBytesReader(w, r.Body, cmp.Or(m.MaxRequest, maxRequest))).Decode(&in)
	} else {
		err = decodeParams(r, &in)
	}
	return in, err
}

// Link is the URL of a download. It holds the token, so that it can be handed to whoever is to fetch it.
func (c Client) Link(path string) string { return c.URL + path + "?" + tokenParam + "=" + c.Token }

// HandleLink serves the downloads that Link names. If send fails, it must have written nothing.
func HandleLink[Caller any](mux *http.ServeMux, guard Guard[Caller], path string, send func(Caller, http.ResponseWriter, *http.Request) error) {
	mux.Handle("GET "+path, guard.protect(func(r *http.Request) string { return r.URL.Query().Get(tokenParam) }, send))
}

func (guard Guard[Caller]) protect(token func(*http.Request) string, serve func(Caller, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := guard(r, token(r))
		if err == nil {
			err = serve(caller, w, r)
		}
		if err != nil {
			jsonhttp.WriteError(w, err)
		}
	}
}
