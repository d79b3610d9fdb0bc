package server

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/secrets"
	"github.com/bivyfn/bivy/internal/store"
)

func (c cluster) CheckSecrets(ctx context.Context, objects []api.Object) error {
	lookups := map[string]secrets.Lookup{}
	for _, o := range objects {
		f, ok := o.(*api.Function)
		if !ok {
			continue
		}
		namespace := o.Meta().Namespace
		if lookups[namespace] == nil {
			lookups[namespace] = c.secrets.Latest(ctx, namespace)
		}
		if _, err := secrets.Resolve(f.Spec.Secrets, lookups[namespace]); err != nil {
			return store.Blame(api.KeyOf(o), err)
		}
	}
	return nil
}
