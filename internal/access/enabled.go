package access

import (
	"context"
	"errors"
	"net/http"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
)

// Enabled asks Nomad whether its ACLs are on. It needs no capability.
func Enabled(ctx context.Context, client *nomad.Client) (bool, error) {
	_, _, err := client.ACLPolicies().List((&nomad.QueryOptions{AllowStale: true}).WithContext(ctx))
	reply, answered := errors.AsType[nomad.UnexpectedResponseError](err)
	switch {
	case answered && strings.Contains(reply.Body(), "ACL support disabled"):
		return false, nil
	case err == nil || answered && reply.StatusCode() == http.StatusForbidden:
		return true, nil
	}
	return false, err
}
