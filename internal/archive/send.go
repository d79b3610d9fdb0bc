package archive

import (
	"context"
	"io"
	"net/http"
	"strconv"
)

// Send answers with a stored archive. After an error, nothing has been written.
func Send(ctx context.Context, w http.ResponseWriter, storage Storage, sum string) error {
	content, size, err := storage.Open(ctx, sum)
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, content) // the length tells the caller of a short copy
	return nil
}
