package access

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

// Enabled asks Nomad whether its ACLs are on. It needs no capability.
func Enabled(ctx context.Context, client *nomad.Client) (bool, error) {
	_, _, err := client.ACLPolicies().List((&nomad.QueryOptions{AllowStale: true}).WithContext(ctx))
	switch {
	case saysDisabled(err):
		return false, nil
	case err == nil || saysDenied(err):
		return true, nil
	}
	return false, err
}

// readRules reads a token's policies with the token itself. Nomad resolves its roles, its expiry and
// the anonymous policy, and parses the rules. Trying each operation would not do: Nomad checks
// read-logs only for an allocation that exists, and logs an error for each trial of a write.
func (g *Guard) readRules(ctx context.Context, token string) (*rules, error) {
	// Only a management token may list tokens.
	switch err := g.get(ctx, token, "/v1/acl/tokens", nomad.QueryOptions{Prefix: "00000000"}, new(json.RawMessage)); {
	case err == nil:
		return &rules{management: true}, nil
	case !saysDenied(err):
		return nil, err
	}
	var names []struct{ Name string }
	if err := g.get(ctx, token, "/v1/acl/policies", nomad.QueryOptions{}, &names); saysDenied(err) {
		return nil, errInvalid(token)
	} else if err != nil {
		return nil, err
	}
	merged := newRules()
	for _, listed := range names {
		var reply struct{ RulesJSON *policy }
		// No policy may be passed over, as it could hold a deny.
		switch err := g.get(ctx, token, "/v1/acl/policy/"+url.PathEscape(listed.Name), nomad.QueryOptions{}, &reply); {
		case err != nil:
			return nil, err
		case reply.RulesJSON == nil:
			return nil, errors.New("a policy came without its parsed rules")
		}
		merged.add(reply.RulesJSON)
	}
	return merged, nil
}

// mayRead tries the read, which Nomad refuses before it looks for the variable.
func (g *Guard) mayRead(ctx context.Context, token, namespace, path string) (bool, error) {
	err := g.get(ctx, token, "/v1/var/"+path, nomad.QueryOptions{Namespace: namespace}, &struct{}{})
	if saysDenied(err) {
		return false, nil
	}
	if err == nil || nomadjob.NotFound(err) {
		return true, nil
	}
	return false, err
}

func (g *Guard) get(ctx context.Context, token, path string, q nomad.QueryOptions, reply any) error {
	q.AuthToken = token
	_, err := g.tokenless.Raw().Query(path, reply, q.WithContext(ctx))
	return err
}

// saysDisabled matches the whole end of the reply, since other replies may quote what a caller sent.
func saysDisabled(err error) bool {
	status, body := nomadjob.Reply(err)
	return status == http.StatusBadRequest && strings.HasSuffix(strings.TrimSpace(body), "ACL support disabled")
}

// saysDenied goes by the text too, as Nomad gives some refusals the status 500.
func saysDenied(err error) bool {
	status, body := nomadjob.Reply(err)
	return status == http.StatusForbidden || status == http.StatusUnauthorized ||
		strings.Contains(body, "Permission denied") || strings.Contains(body, "ACL token")
}

func errInvalid(token string) error {
	if token == "" {
		return api.Errorf(api.ErrorNotAuthorized, "the request has no Nomad token")
	}
	return api.Errorf(api.ErrorNotAuthorized, "the Nomad token is unknown to Nomad, or has expired")
}

func unavailable(ctx context.Context, err error) error {
	if _, ours := errors.AsType[*api.Error](err); ours || ctx.Err() != nil {
		return err
	}
	return api.Errorf(api.ErrorUnavailable, "cannot ask Nomad what the caller may do: %.300v", err)
}
