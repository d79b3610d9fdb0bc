package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/url"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/apiserver"
	"github.com/bivyfn/bivy/internal/discovery"
)

// WorkflowsConfig is the workflows block.
type WorkflowsConfig struct {
	// URL is the workflow engine's. Without it, the engine is looked for in Consul.
	URL string `hcl:"url,optional"`
}

func (c *WorkflowsConfig) validate() error {
	if c.URL == "" {
		return nil
	}
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return errors.New("workflows.url: must be an http or https URL with no user, query or fragment")
	}
	return nil
}

type workflowEngine struct{ *server }

func (s *server) workflows() apiserver.Workflows { return workflowEngine{s} }

func (e workflowEngine) Locate(ctx context.Context) (*url.URL, error) {
	if configured := e.config.Workflows.URL; configured != "" {
		return url.Parse(configured)
	}
	healthy, err := e.catalog.Peers(ctx, discovery.WorkflowsService)
	if err != nil {
		return nil, api.Errorf(api.ErrorUnavailable, "asking Consul for the service %s: %v", discovery.WorkflowsService, err)
	}
	if len(healthy) == 0 {
		return nil, api.Errorf(api.ErrorUnavailable,
			"there is no workflow engine: set workflows.url in the server's configuration, or run a healthy Consul service named %s", discovery.WorkflowsService)
	}
	return &url.URL{Scheme: "http", Host: healthy[rand.IntN(len(healthy))].Address}, nil
}
