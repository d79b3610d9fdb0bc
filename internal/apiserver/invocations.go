package apiserver

// Invocations keeps async calls.
type Invocations interface{}

func (s *server) invocationEndpoints() []endpoint { return nil }
