package api

import (
	"context"
	"net/http"
)

// Rollback is the body of a request to roll a function back.
type Rollback struct {
	// To is a kept version. Zero stands for the one that was live before.
	To int `json:"to,omitempty"`
}

// RollbackFunction puts an earlier version live again, and returns once it has
// loaded and every router sends calls to it. A version that no longer loads
// leaves the function as it was.
func (c *Client) RollbackFunction(ctx context.Context, name string, rollback Rollback) (*Function, error) {
	return fetch[Function](ctx, c, http.MethodPost, objectPath(KindFunction, name)+"/rollback", nil, rollback)
}
