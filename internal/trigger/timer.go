package trigger

import (
	"context"

	"github.com/bivyfn/bivy/api"
)

func (r *runner) runTimer(ctx context.Context, _ *api.Timer) error {
	return api.Errorf(api.ErrorNotImplemented, "timer")
}
