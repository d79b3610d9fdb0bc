package api

import (
	"context"
	"net/http"
)

// RebuildPackage asks for a new build even though the source has not changed. It does not wait for it.
func (c *Client) RebuildPackage(ctx context.Context, name string) (*Package, error) {
	return fetch[Package](ctx, c, http.MethodPost, objectPath(KindPackage, name)+"/rebuild", nil, nil)
}
