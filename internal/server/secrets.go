package server

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/secrets"
	"github.com/bivyfn/bivy/internal/store"
)

// secretUser is an object that refers to secrets.
type secretUser interface {
	SecretRefs() map[string]api.SecretRef
}

func (c cluster) CheckSecrets(ctx context.Context, objects []api.Object) error {
	lookups := map[string]secrets.Lookup{}
	for _, o := range objects {
		user, ok := o.(secretUser)
		if !ok {
			continue
		}
		namespace := o.Meta().Namespace
		if lookups[namespace] == nil {
			lookups[namespace] = c.secrets.Latest(ctx, namespace)
		}
		if _, err := secrets.Resolve(user.SecretRefs(), lookups[namespace]); err != nil {
			return store.Blame(api.KeyOf(o), err)
		}
	}
	return nil
}
