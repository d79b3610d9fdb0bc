package workerapi

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/logbook"
)

// LogsPath is a control endpoint. It answers GET ?after=POSITION&wait=DURATION with a logbook.Page.
const LogsPath = "/v1/logs"

// Logs returns the worker's lines after a position, waiting up to wait for the first.
func (c Client) Logs(ctx context.Context, after uint64, wait time.Duration) (logbook.Page, error) {
	var page logbook.Page
	err := c.call(ctx, http.MethodGet, fmt.Sprintf("%s?after=%d&wait=%s", LogsPath, after, url.QueryEscape(wait.String())), nil, &page)
	return page, err
}

// LogEntry makes a line of one of the version's instances.
func (v Version) LogEntry(instance string, at time.Time, stream api.LogStream, text string) logbook.Entry {
	return logbook.Entry{UID: v.UID, LogLine: api.LogLine{
		Time: at.UTC(), Namespace: v.Namespace, Function: v.Function, Version: v.Number, Instance: instance, Stream: stream, Text: text,
	}}
}
