package server

import (
	"context"

	"github.com/bivyfn/bivy/internal/logbook"
	"github.com/bivyfn/bivy/scheduler"
)

var logsMethod = schedulerMethod[logbook.Query, logbook.Page]{"logs", reportPatience, (*scheduler.Scheduler).Logs}

func (l schedulerLink) Logs(ctx context.Context, q logbook.Query) (logbook.Page, error) {
	return logsMethod.call(ctx, l.leader, q)
}
