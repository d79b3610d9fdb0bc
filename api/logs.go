package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// LogStream says where a LogLine came from.
type LogStream string

// The streams. LogBivy carries Bivy's own remarks, such as why an instance ended.
const (
	LogStdout LogStream = "stdout"
	LogStderr LogStream = "stderr"
	LogBivy   LogStream = "bivy"
)

// LogLine is one line of a function's log.
type LogLine struct {
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace"`
	Function  string    `json:"function"`
	Version   int       `json:"version"`
	Instance  string    `json:"instance"`
	Stream    LogStream `json:"stream"`
	Text      string    `json:"text"`
}

// LogQuery selects lines. The zero value selects all that are kept for the client's namespace.
type LogQuery struct {
	Function string
	// Tail limits the lines written before the request to the last so many.
	Tail  *int
	Since time.Time
}

// Logs returns recent lines, oldest first.
func (c *Client) Logs(ctx context.Context, q LogQuery) ([]LogLine, error) {
	lines := []LogLine{}
	err := c.readLogs(ctx, q, false, func(line LogLine) error {
		lines = append(lines, line)
		return nil
	})
	return lines, err
}

// FollowLogs calls each with recent lines, and then with new ones as they come. It returns only
// with an error: that of ctx or of each, ErrorNotFound once the function is deleted, or
// ErrorUnavailable when the API server goes away.
func (c *Client) FollowLogs(ctx context.Context, q LogQuery, each func(LogLine) error) error {
	return c.readLogs(ctx, q, true, each)
}

func (c *Client) readLogs(ctx context.Context, q LogQuery, follow bool, each func(LogLine) error) error {
	path, query := "/v1/logs", url.Values{"follow": {strconv.FormatBool(follow)}}
	if q.Function != "" {
		path = objectPath(KindFunction, q.Function) + "/logs"
	}
	if q.Tail != nil {
		query.Set("tail", strconv.Itoa(*q.Tail))
	}
	if !q.Since.IsZero() {
		query.Set("since", q.Since.Format(time.RFC3339Nano))
	}
	req, err := c.newRequest(ctx, http.MethodGet, path, query, nil)
	if err != nil {
		return err
	}
	resp, err := c.expectSuccess(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for decoder := json.NewDecoder(resp.Body); ; {
		var item struct {
			LogLine
			Error *Error `json:"error"`
		}
		switch err := decoder.Decode(&item); {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, io.EOF) && !follow:
			return nil
		case err != nil:
			return Errorf(ErrorUnavailable, "the log from %s broke off: %v", c.address, err)
		case item.Error != nil:
			return item.Error
		}
		if err := each(item.LogLine); err != nil {
			return err
		}
	}
}
