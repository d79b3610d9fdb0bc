package nomadjob

import (
	"bufio"
	"context"
	"io"
	"strings"
)

const maxFirstLine = 1024

// FirstLine returns the first line of a task's standard output, or io.EOF while there is no whole one.
func (c Client) FirstLine(ctx context.Context, job Ref, allocationID, task string) (string, error) {
	query := job.query(ctx)
	query.Params = map[string]string{"task": task, "type": "stdout", "origin": "start", "offset": "0", "plain": "true"}
	body, err := c.Nomad.Raw().Response("/v1/client/fs/logs/"+allocationID, query)
	if err != nil {
		return "", err
	}
	defer func() { _ = body.Close() }()
	line, err := bufio.NewReader(io.LimitReader(body, maxFirstLine)).ReadString('\n')
	return strings.TrimSpace(line), err
}
