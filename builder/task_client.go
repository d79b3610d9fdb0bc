package builder

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
	"github.com/bivyfn/bivy/internal/jsonhttp"
)

const (
	// reportInterval is the most output that is lost if the task is killed.
	reportInterval = 100 * time.Millisecond
	// heartbeat is how often a silent build checks that it is still wanted.
	heartbeat = 2 * time.Second
	// managerPatience is how long a task outwaits a manager that does not answer.
	managerPatience = 30 * time.Second
)

// insist repeats a request while the manager is unavailable.
func insist(ctx context.Context, request func() error) error {
	retry := blocking.NewBackoff()
	for giveUp := time.Now().Add(managerPatience); ; {
		err := request()
		if !api.HasCode(err, api.ErrorUnavailable) || time.Now().After(giveUp) || !blocking.Sleep(ctx, retry.NextBackOff()) {
			return err
		}
	}
}

func (t ticket) call(ctx context.Context, method, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, managerPatience)
	defer cancel()
	return jsonhttp.Call(ctx, method, t.URL+path, t.token, in, out)
}

func (t ticket) fetchOrder(ctx context.Context, o *order) error {
	return t.call(ctx, http.MethodGet, orderPath, nil, o)
}

func (t ticket) report(ctx context.Context, p progress) error {
	return t.call(ctx, http.MethodPost, progressPath, p, nil)
}

func (t ticket) source(sum api.Checksum) api.Archive {
	return api.Archive{Type: api.ArchiveURL, URL: t.URL + sourcePath + "?token=" + t.token, Checksum: sum}
}

// keepReporting sends the log as it grows. It returns an error when the manager is gone, or no longer wants the build.
func (t ticket) keepReporting(ctx context.Context, log *buildLog) error {
	var sent excerpt
	for sentAt := time.Now(); blocking.Sleep(ctx, reportInterval); {
		if now := log.excerpt(); now != sent || time.Since(sentAt) >= heartbeat {
			if err := insist(ctx, func() error { return t.report(ctx, progress{Log: now}) }); err != nil {
				return err
			}
			sent, sentAt = now, time.Now()
		}
	}
	return nil
}

func (t ticket) upload(ctx context.Context, sum api.Checksum, content *io.SectionReader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, t.URL+artifactPath+sum.Sum, content)
	if err != nil {
		return err
	}
	req.ContentLength = content.Size()
	req.Header.Set("Authorization", "Bearer "+t.token)
	resp, err := jsonhttp.Transport.RoundTrip(req)
	if err != nil {
		return api.Errorf(api.ErrorUnavailable, "no answer from %s: %v", req.Host, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	var refusal api.Error
	if json.NewDecoder(io.LimitReader(resp.Body, maxProgress)).Decode(&refusal) != nil {
		return api.Errorf(api.ErrorUnavailable, "%s answered %s", req.Host, resp.Status)
	}
	return &refusal
}
