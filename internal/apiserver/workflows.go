package apiserver

// Workflows finds the workflow engine.
type Workflows interface{}

func (s *server) workflowEndpoints() []endpoint { return nil }
