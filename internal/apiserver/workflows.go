package apiserver

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/discovery"
)

const workflowsPath = "/proxy/workflows-apiserver"

// WorkflowsConfig is the workflows block.
type WorkflowsConfig struct {
	// URL is the workflow engine's. Without it, the engine is looked for in Consul.
	URL string `hcl:"url,optional"`
}

// Validate checks the URL.
func (c *WorkflowsConfig) Validate() error {
	if c.URL == "" {
		return nil
	}
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return errors.New("workflows.url: must be an http or https URL with no user, query or fragment")
	}
	return nil
}

func (s *server) locateEngine(ctx context.Context) (*url.URL, error) {
	if configured := s.Workflows.URL; configured != "" {
		return url.Parse(configured)
	}
	healthy, err := s.Catalog.Peers(ctx, discovery.WorkflowsService)
	if err != nil {
		return nil, api.Errorf(api.ErrorUnavailable, "asking Consul for the service %s: %v", discovery.WorkflowsService, err)
	}
	if len(healthy) == 0 {
		return nil, api.Errorf(api.ErrorUnavailable,
			"there is no workflow engine: set workflows.url in the server's configuration, or run a healthy Consul service named %s", discovery.WorkflowsService)
	}
	return &url.URL{Scheme: "http", Host: healthy[rand.IntN(len(healthy))].Address}, nil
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
		engine, err = s.locateEngine(ctx)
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
