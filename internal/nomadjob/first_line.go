package nomadjob

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
)

const (
	firstLineFile = "first-line"
	maxFirstLine  = 1024
)

// ErrFirstLineDenied lasts until an operator acts, if the task was running when it was asked for.
var ErrFirstLineDenied = errors.New("the servers' Nomad token needs read-fs, or else read-logs and a driver that collects logs")

// errDeniedInBody is a refusal that came after Nomad had sent the status 200.
var errDeniedInBody = errors.New(nomad.PermissionDeniedErrorContent) //nolint:staticcheck // these are Nomad's own words

// PrintFirstLine is how a task gives a line to FirstLine. It must come before any other output.
func PrintFirstLine(stdout io.Writer, taskDir, line string) error {
	_, err := fmt.Fprintln(stdout, line)
	return errors.Join(err, os.WriteFile(filepath.Join(taskDir, firstLineFile), []byte(line+"\n"), 0o644))
}

// FirstLine returns what a task gave to PrintFirstLine, or io.EOF while there is no whole line. It prefers
// the file, since Nomad flushes a log only every 100 ms, and docker can be told to collect none.
func (c Client) FirstLine(ctx context.Context, job Ref, allocationID, task string) (string, error) {
	line, fileErr := c.readLine(ctx, job, "cat/"+allocationID, map[string]string{"path": path.Join(task, "local", firstLineFile)})
	if fileErr == nil {
		return line, nil
	}
	line, err := c.readLine(ctx, job, "logs/"+allocationID, map[string]string{"task": task, "type": "stdout", "origin": "start", "offset": "0", "plain": "true"})
	if denied(fileErr) && (denied(err) || NotFound(err)) {
		err = fmt.Errorf("%w: %w", ErrFirstLineDenied, err)
	}
	return line, err
}

func (c Client) readLine(ctx context.Context, job Ref, endpoint string, params map[string]string) (string, error) {
	query := job.query(ctx)
	query.Params = params
	body, err := c.Nomad.Raw().Response("/v1/client/fs/"+endpoint, query)
	if err != nil {
		return "", err
	}
	defer func() { _ = body.Close() }()
	line, err := bufio.NewReader(io.LimitReader(body, maxFirstLine)).ReadString('\n')
	if line == nomad.PermissionDeniedErrorContent {
		return "", errDeniedInBody
	}
	return strings.TrimSpace(line), err
}

// denied goes by the body. A refusal that a node passes on may have the status 500, and an expired token gets 403 too.
func denied(err error) bool {
	_, body := Reply(err)
	return errors.Is(err, errDeniedInBody) || strings.Contains(body, nomad.PermissionDeniedErrorContent)
}
