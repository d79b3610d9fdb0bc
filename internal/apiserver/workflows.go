package apiserver

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
)

const workflowsPath = "/proxy/workflows-apiserver"

// Workflows finds the workflow engine.
type Workflows interface {
	Locate(ctx context.Context) (*url.URL, error)
}

func (s *server) workflowEndpoints() (all []endpoint) {
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: time.Minute, MaxIdleConns: 32, DisableCompression: true,
	}
	for _, method := range callMethods {
		all = append(all, endpoint{method, workflowsPath + "/*path", "", needEngine, func(r *request) (any, error) {
			return nil, s.proxyWorkflows(r, transport)
		}})
	}
	return all
}

func (s *server) proxyWorkflows(r *request, transport http.RoundTripper) error {
	// The engine's pages and scripts could drive the API from its origin.
	if use := r.Header.Get("Sec-Fetch-Dest"); use != "" && use != "empty" {
		return api.Errorf(api.ErrorNotAuthorized, "a browser may not show the workflow engine's reply from the API's address")
	}
	path := r.params.ByName("path")
	if slices.Contains(strings.Split(path, "/"), "..") {
		return api.Errorf(api.ErrorInvalidArgument, `the path may not have a ".." segment`)
	}
	var engine *url.URL
	err := s.unlessConsulHangs(r.Context(), consulTimeout, func(ctx context.Context) (err error) {
		engine, err = s.Workflows.Locate(ctx)
		return err
	})
	if err != nil {
		return err
	}
	proxy := httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  s.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = &url.URL{Path: path, RawPath: strings.TrimPrefix(p.In.URL.EscapedPath(), workflowsPath), RawQuery: p.In.URL.RawQuery}
			p.SetURL(engine)
			p.SetXForwarded()
			// Nomad also takes its token as a bearer token.
			for _, name := range []string{api.TokenHeader, "Authorization", "X-Consul-Token", "Cookie"} {
				p.Out.Header.Del(name)
			}
		},
		ModifyResponse: func(reply *http.Response) error {
			reply.Header.Del("Set-Cookie")
			reply.Header.Del(api.ErrorHeader)
			reply.Header.Del("X-Content-Type-Options")
			r.w.Header().Set("X-Content-Type-Options", "nosniff")
			// Browsers send no Sec-Fetch-Dest over plain HTTP, but to loopback.
			reply.Header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) {
			err = api.Errorf(api.ErrorUnavailable, "the workflow engine at %s did not answer: %.300v", engine.Host, cause)
		},
	}
	proxy.ServeHTTP(r.w, r.Request)
	return err
}
