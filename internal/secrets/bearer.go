package secrets

import (
	"context"
	"strings"
	"unicode"

	"github.com/bivyfn/bivy/api"
)

// BearerKeys gives the router the keys of routes.
type BearerKeys struct{ *Cache }

// Key returns what a caller must send.
func (k BearerKeys) Key(ctx context.Context, namespace string, ref api.SecretRef) (string, error) {
	value, err := k.Get(ctx, namespace, ref)
	if err != nil {
		return "", err
	}
	return bearerKey(value, ref)
}

// Admit refuses a route that no caller could get through.
func (k BearerKeys) Admit(r *api.Route) error {
	if r.Spec.BearerKey == "" {
		return nil
	}
	value, err := k.readFresh(context.Background(), r.Metadata.Namespace, r.Spec.BearerKey) // it has its own timeout
	if err == nil {
		_, err = bearerKey(value, r.Spec.BearerKey)
	}
	if err != nil {
		return api.Errorf(api.AsError(err).Code, "bearer_key: %s", api.AsError(err).Message)
	}
	return nil
}

// bearerKey drops white space at the ends, as a value that came from a file has a line end.
func bearerKey(value Value, ref api.SecretRef) (string, error) {
	key := strings.TrimSpace(value.Text)
	if key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return "", api.Errorf(api.ErrorInvalidArgument, "the value of %q is blank or holds a control character, so no caller could send it", ref)
	}
	return key, nil
}
