package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// exitCode ends a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return "Invalid usage: " + string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// describe words an error as "<description>: <message>".
func describe(err error) string {
	text := strings.TrimRight(err.Error(), "\n")
	_, fromAPI := errors.AsType[*api.Error](err)
	_, usage := errors.AsType[usageError](err)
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
