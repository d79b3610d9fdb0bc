package command

import (
	"fmt"

	"github.com/bivyfn/bivy/internal/command/console"
)

// exitCode ends a command that has already said all there is to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func usagef(format string, args ...any) error {
	return console.UsageError(fmt.Sprintf(format, args...))
}
