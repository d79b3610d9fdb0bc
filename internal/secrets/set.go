package secrets

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/observe/redact"
)

// maxSetSize keeps a set well within what an operating system passes to a program.
const maxSetSize = 96 << 10

// Lookup finds one value.
type Lookup func(api.SecretRef) (Value, error)

// Set is the values of some secrets, by name.
type Set struct {
	Values map[string]string
	// Revision grows with each write to one of their variables, and says nothing about the values.
	Revision uint64
}

// Resolve looks up named references, for use as environment variables. An error names the one at fault.
func Resolve(refs map[string]api.SecretRef, lookup Lookup) (Set, error) {
	set, size := Set{Values: make(map[string]string, len(refs))}, 0
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		value, err := lookup(refs[name])
		switch size += len(value.Text); {
		case err != nil:
			cause := api.AsError(err)
			return Set{}, api.Errorf(cause.Code, "secret %s: %s", name, cause.Message)
		case strings.ContainsRune(value.Text, 0):
			return Set{}, api.Errorf(api.ErrorInvalidArgument, "secret %s: the value of %s contains a NUL byte; store it as base64", name, refs[name])
		case size > maxSetSize:
			return Set{}, api.Errorf(api.ErrorInvalidArgument, "secret %s: with it, the values come to more than %d KiB", name, maxSetSize>>10)
		}
		set.Values[name] = value.Text
		set.Revision += value.Index
	}
	return set, nil
}

// Latest returns a Lookup for one goroutine. It asks Nomad once about each variable,
// and makes do with what is in memory if Nomad does not answer.
func (c *Cache) Latest(ctx context.Context, namespace string) Lookup {
	asked := map[string]bool{}
	return func(ref api.SecretRef) (Value, error) {
		if asked[ref.Path()] {
			return c.Get(ctx, namespace, ref)
		}
		asked[ref.Path()] = true
		value, err := c.readFresh(ctx, namespace, ref)
		if api.HasCode(err, api.ErrorUnavailable) {
			if known, missing := c.Cached(namespace, ref); missing == nil {
				return known, nil
			}
		}
		return value, err
	}
}

// Redact hides the set's values in text.
func (s Set) Redact(text string) string {
	return redact.New(slices.Collect(maps.Values(s.Values))...).Text(text)
}
