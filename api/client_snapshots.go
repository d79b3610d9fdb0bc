package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

const snapshotPath = "/v1/snapshot"

// SnapshotSummary says what a snapshot holds.
type SnapshotSummary struct {
	SavedAt  time.Time    `json:"saved_at"`
	Objects  map[Kind]int `json:"objects"`
	Archives int          `json:"archives"`
	// Warnings says what the restored objects still need, such as a secret.
	Warnings []string `json:"warnings,omitempty"`
}

// SaveSnapshot streams the objects and archives of all namespaces. The caller
// closes the stream. It is whole only if it is read to its end without an error.
func (c *Client) SaveSnapshot(ctx context.Context) (io.ReadCloser, error) {
	return c.download(ctx, snapshotPath)
}

// RestoreSnapshot fills a cluster that has no objects, and returns once every router has seen them.
func (c *Client) RestoreSnapshot(ctx context.Context, snapshot io.Reader) (*SnapshotSummary, error) {
	req, err := c.newRequest(ctx, http.MethodPut, snapshotPath, nil, io.NopCloser(snapshot))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/octet-stream")
	resp, err := c.expectSuccess(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var summary SnapshotSummary
	if err := json.NewDecoder(resp.Body).Decode(&summary); err != nil {
		return nil, fmt.Errorf("reading the reply from %s: %w", c.address, err)
	}
	return &summary, nil
}
