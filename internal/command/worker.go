package command

import (
	"context"

	"github.com/bivyfn/bivy/internal/worker"
)

var workerCommand = command{
	name:     "worker",
	synopsis: "Supervise functions inside an allocation",
	details:  "The jobs that Bivy registers run this. It is of no use outside them.",
	example:  "bivy worker",
	offline:  true,
	hidden:   true,
	setup: func(*flagSet) runFunc {
		return func(ctx context.Context, _ *execution) error { return worker.Run(ctx, newLogger("info")) }
	},
}
