package trigger

import (
	"context"

	"github.com/bivyfn/bivy/api"
)

func (r *runner) runQueue(ctx context.Context, _ *api.Queue) error {
	return api.Errorf(api.ErrorNotImplemented, "queue")
}

// forgetQueue removes what a deleted trigger had in its broker, if it was a queue.
func (m *manager) forgetQueue(context.Context, string) error { return nil }

type brokers struct{}

func newBrokers(Config) *brokers { return &brokers{} }

func (*brokers) close() {}
