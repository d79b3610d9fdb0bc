package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

func archivePath(sum Checksum) string { return "/v1/archives/" + url.PathEscape(sum.Sum) }

// HasArchive reports whether an upload can be left out.
func (c *Client) HasArchive(ctx context.Context, sum Checksum) (bool, error) {
	req, err := c.newRequest(ctx, http.MethodHead, archivePath(sum), nil, nil)
	if err != nil {
		return false, err
	}
	resp, err := c.send(req)
	if err != nil {
		return false, err
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return true, resp.Body.Close()
	}
	switch err = c.failure(resp); resp.StatusCode {
	case http.StatusNotFound:
		return false, nil
	case http.StatusForbidden: // the reply has no body to say why
		return false, Errorf(ErrorNotAuthorized, "the Nomad token needs submit-job in the namespace %q", c.namespace)
	}
	return false, err
}

// UploadArchive streams size bytes to the server, which verifies them.
// A package then refers to them with UploadedArchive.
func (c *Client) UploadArchive(ctx context.Context, sum Checksum, content io.Reader, size int64) error {
	req, err := c.newRequest(ctx, http.MethodPut, archivePath(sum), nil, io.NopCloser(content))
	if err != nil {
		return err
	}
	req.ContentLength = size
	req.Header.Set("Content-Type", "application/octet-stream")
	resp, err := c.expectSuccess(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// DownloadArchive streams a stored archive. The caller closes it.
func (c *Client) DownloadArchive(ctx context.Context, sum Checksum) (io.ReadCloser, error) {
	return c.download(ctx, archivePath(sum))
}
