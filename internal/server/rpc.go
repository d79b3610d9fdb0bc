package server

import (
	"context"
	"net/http"

	"github.com/bivyfn/bivy/internal/observe/traffic"
	"github.com/bivyfn/bivy/internal/rpc"
	"github.com/bivyfn/bivy/internal/signing"
)

const scopeRPC = "rpc"

type none = rpc.None

// rpcHandler serves other servers and allocations. Every path takes a token.
func (s *server) rpcHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /archives/{sum}", s.serveArchive)
	handleRPC(s, mux, syncPath, func(ctx context.Context, revision uint64) (none, error) {
		return none{}, s.mirror.WaitFor(ctx, revision)
	})
	s.scheduler.handle(mux)
	s.handleMonitoring(mux)
	mux.Handle(buildsPath+"/", http.StripPrefix(buildsPath, http.HandlerFunc(s.serveBuild)))
	return mux
}

func handleRPC[In, Out any](s *server, mux *http.ServeMux, path string, handle func(context.Context, In) (Out, error)) {
	rpc.Handle(mux, rpc.Signed(s.verifier, scopeRPC, ""), rpc.Method[In, Out]{Verb: http.MethodPost, Path: path},
		func(ctx context.Context, _ signing.Claims, in In) (Out, error) { return handle(ctx, in) })
}

func (s *server) peer(address string) rpc.Client {
	return rpc.Client{URL: s.peerURL(address), Token: s.signer.Token(signing.Claims{Scope: scopeRPC}), Transport: s.peers.transport}
}

var (
	syncMethod    = rpc.Method[uint64, none]{Verb: http.MethodPost, Path: syncPath}
	trafficMethod = rpc.Method[traffic.Query, traffic.Recent]{Verb: http.MethodPost, Path: trafficPath}
)
