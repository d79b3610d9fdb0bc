package server

import "github.com/bivyfn/bivy/internal/apiserver"

// WorkflowsConfig is the workflows block.
type WorkflowsConfig struct{}

func (c *WorkflowsConfig) validate() error { return nil }

func (s *server) workflows() apiserver.Workflows { return nil }
