package console

import (
	"errors"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// UsageError is a mistake on the command line.
type UsageError string

func (e UsageError) Error() string { return "Invalid usage: " + string(e) }

// describe words an error as "<description>: <message>".
func describe(err error) string {
	text := strings.TrimRight(err.Error(), "\n")
	_, fromAPI := errors.AsType[*api.Error](err)
	_, usage := errors.AsType[UsageError](err)
	if _, invalid := errors.AsType[api.FieldErrors](err); invalid {
		return api.AsError(err).Error()
	}
	if lacksRights(err) {
		return text + "\nSet NOMAD_TOKEN, or -token, to a Nomad ACL token that may do this."
	}
	if fromAPI || usage || strings.HasPrefix(text, "Error: ") {
		return text
	}
	return "Error: " + text
}

// lacksRights tells a refusal of the user's token from one by the server's settings or of its own token.
// They share one code, so this goes by the text.
func lacksRights(err error) bool {
	cause := api.AsError(err)
	return cause.Code == api.ErrorNotAuthorized && (strings.Contains(cause.Message, "the Nomad token") || strings.Contains(cause.Message, "no Nomad token"))
}

// Failure reports an error.
func (c *Console) Failure(err error) {
	c.Line(c.Stderr, Red, describe(err))
	if api.AsError(err).Unanswered() {
		c.Notef("Start Bivy on this machine with `bivy dev`, or name another with -address or BIVY_ADDR.")
	}
}
