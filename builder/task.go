package builder

import (
	"context"

	"github.com/bivyfn/bivy/builder/internal/task"
)

// RunTask does the build that its allocation was dispatched for. A build's own
// failure goes to the manager; an error means that the manager could not be told.
func RunTask(ctx context.Context) error { return task.Run(ctx) }
