package rpc

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/signing"
)

type lookup struct {
	Name  string         `param:"name"`
	Note  string         `param:"note"`
	After uint64         `param:"after"`
	Wait  time.Duration  `param:"wait"`
	Limit *time.Duration `param:"limit"`
	Force bool           `param:"force"`
}

type upload struct {
	Name    string `param:"name"`
	Content Body
}

var (
	lookupMethod = Method[lookup, lookup]{Verb: http.MethodGet, Path: "/things/{name}"}
	uploadMethod = Method[upload, string]{Verb: http.MethodPut, Path: "/things/{name}"}
	refuseMethod = Method[string, None]{Verb: http.MethodPost, Path: "/refuse", MaxRequest: 64}
)

// peer is a server whose handlers a test adds, and a client that it admits.
type peer struct {
	Client
	mux    *http.ServeMux
	guard  Guard[signing.Claims]
	signer *signing.Signer
	server *httptest.Server
}

func startPeer(t *testing.T) *peer {
	signer, err := signing.NewSigner(make([]byte, signing.SeedSize))
	require.NoError(t, err)
	p := &peer{mux: http.NewServeMux(), guard: Signed(signer.Verifier(), "test", "us"), signer: signer}
	p.server = httptest.NewServer(p.mux)
	t.Cleanup(p.server.Close)
	p.Client = Client{URL: p.server.URL, Token: signer.Token(signing.Claims{Scope: "test", Subject: "us"})}
	return p
}

func startThings(t *testing.T) *peer {
	p := startPeer(t)
	Handle(p.mux, p.guard, lookupMethod, func(_ context.Context, _ signing.Claims, in lookup) (lookup, error) { return in, nil })
	Handle(p.mux, p.guard, uploadMethod, func(_ context.Context, _ signing.Claims, in upload) (string, error) {
		content, err := io.ReadAll(in.Content)
		return fmt.Sprintf("%s %d %s", in.Name, in.Content.Size, content), err
	})
	Handle(p.mux, p.guard, refuseMethod, func(_ context.Context, _ signing.Claims, why string) (None, error) {
		return None{}, api.Errorf(api.ErrorConflict, "%s", why)
	})
	HandleLink(p.mux, p.guard, "/file", func(signing.Claims, http.ResponseWriter, *http.Request) error { return nil })
	return p
}

func requireCode(t *testing.T, code api.ErrorCode, err error) {
	t.Helper()
	require.True(t, api.HasCode(err, code), "want %s, got %v", code, err)
}

func TestParametersArriveAsTheyWereSent(t *testing.T) {
	p := startThings(t)
	durations := rapid.Map(rapid.Int64(), func(n int64) time.Duration { return time.Duration(n) })
	rapid.Check(t, func(t *rapid.T) {
		in := lookup{
			Name: "a" + rapid.String().Draw(t, "name"), Note: rapid.String().Draw(t, "note"), After: rapid.Uint64().Draw(t, "after"),
			Wait: durations.Draw(t, "wait"), Limit: rapid.Ptr(durations, true).Draw(t, "limit"), Force: rapid.Bool().Draw(t, "force"),
		}
		out, err := lookupMethod.Call(t.Context(), p.Client, in)
		require.NoError(t, err)
		require.Equal(t, in, out)
	})
}

// Workers of earlier releases take a flag that is present as set, and a missing deadline as a day.
func TestOnlyAPointerSendsAZero(t *testing.T) {
	target, _ := encodeParams(lookupMethod.Path, lookup{Name: "a/b", Limit: new(time.Duration(0))})
	require.Equal(t, "/things/a%2Fb?limit=0s", target)
}

func TestABodyIsStreamedWithItsSize(t *testing.T) {
	got, err := uploadMethod.Call(t.Context(), startThings(t).Client, upload{"a", Body{io.LimitReader(strings.NewReader("hello"), 5), 5}})
	require.NoError(t, err)
	require.Equal(t, "a 5 hello", got)
}

func TestEveryRequestNeedsItsOwnToken(t *testing.T) {
	p := startThings(t)
	status := func(url string) int {
		reply, err := p.server.Client().Get(url)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		return reply.StatusCode
	}
	require.Equal(t, http.StatusOK, status(p.Link("/file")))
	require.Equal(t, http.StatusForbidden, status(p.Link("/things/a")), "only a download takes its token from the URL")
	for _, token := range []string{"", "junk", p.signer.Token(signing.Claims{Scope: "test"}), p.signer.Token(signing.Claims{Subject: "us"})} {
		other := Client{URL: p.URL, Token: token}
		_, err := lookupMethod.Call(t.Context(), other, lookup{Name: "a"})
		requireCode(t, api.ErrorNotAuthorized, err)
		require.Equal(t, http.StatusForbidden, status(other.Link("/file")))
	}
}

func TestFailuresKeepTheirCodes(t *testing.T) {
	p := startThings(t)
	_, err := refuseMethod.Call(t.Context(), p.Client, "taken")
	require.Equal(t, api.Errorf(api.ErrorConflict, "taken"), err)
	_, err = refuseMethod.Call(t.Context(), p.Client, strings.Repeat("x", 64))
	requireCode(t, api.ErrorInvalidArgument, err)
	_, err = Method[None, None]{Verb: http.MethodGet, Path: "/things/a?wait=soon"}.Call(t.Context(), p.Client, None{})
	requireCode(t, api.ErrorInvalidArgument, err)
	_, err = Method[None, None]{Verb: http.MethodGet, Path: "/unknown"}.Call(t.Context(), p.Client, None{})
	requireCode(t, api.ErrorUnavailable, err)

	ended, end := context.WithCancel(t.Context())
	end()
	_, err = refuseMethod.Call(ended, p.Client, "")
	require.ErrorIs(t, err, context.Canceled)
	p.server.Close()
	_, err = refuseMethod.Call(t.Context(), p.Client, "")
	requireCode(t, api.ErrorUnavailable, err)
}

// Build managers of earlier releases answer a report with no body.
func TestNoneNeedsNoReply(t *testing.T) {
	p := startPeer(t)
	p.mux.HandleFunc(refuseMethod.Path, func(http.ResponseWriter, *http.Request) {})
	_, err := refuseMethod.Call(t.Context(), p.Client, "")
	require.NoError(t, err)
}
