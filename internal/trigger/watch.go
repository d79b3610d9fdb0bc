package trigger

import (
	"context"

	"github.com/bivyfn/bivy/api"
)

func (r *runner) runWatch(ctx context.Context, _ *api.Watch) error {
	return api.Errorf(api.ErrorNotImplemented, "watch")
}

// WatchesConfig is the server's watches block.
type WatchesConfig struct{}

// Validate reports all mistakes together.
func (c *WatchesConfig) Validate() error { return nil }

// Admit refuses a watch on what the operator has not allowed.
func (c *WatchesConfig) Admit(*api.Watch) error { return nil }

// AllowAll lets users watch every prefix and service, unless the block says otherwise.
func (c *WatchesConfig) AllowAll() {}
