package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/rpc"
)

// Fetch writes an archive to file, and leaves none after an error. It fails with
// api.ErrorUnavailable or api.ErrorChecksumFail. It trusts the URL, so it is for
// addresses that Bivy issued, not for users'.
func Fetch(ctx context.Context, a api.Archive, file string) error {
	var content io.Reader = bytes.NewReader(a.Literal)
	if a.Type != api.ArchiveLiteral {
		body, err := download(ctx, a.URL)
		if err != nil {
			return err
		}
		defer body.Close()
		content = &source{ctx, body, unfetchable}
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(copyVerified(f, content, a.Checksum), f.Close()); err != nil {
		_ = os.Remove(file) // the first error is the one to report
		return err
	}
	return nil
}

// unfetchable leaves out the URL, which may carry a signature.
func unfetchable(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return api.Errorf(api.ErrorUnavailable, "cannot fetch the archive: %v", err)
}

func download(ctx context.Context, address string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, unfetchable(err)
	}
	resp, err := (&http.Client{Transport: rpc.Transport}).Do(req)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, unfetchable(err)
	case resp.StatusCode != http.StatusOK:
		err = api.Errorf(api.ErrorUnavailable, "cannot fetch the archive: %s answered %s", req.Host, resp.Status)
	case resp.ContentLength > api.MaxArchiveSize:
		err = errTooLarge()
	default:
		return resp.Body, nil
	}
	_ = resp.Body.Close()
	return nil, err
}
