// Package command is the bivy command line.
package command

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/mitchellh/cli"

	"github.com/bivyfn/bivy/internal/command/console"
)

// Run runs the command that args name, and returns the exit code.
func Run(args []string) int {
	ctx, stop := interruptContext()
	defer stop()
	return dispatch(ctx, console.New(os.Stdin, os.Stdout, os.Stderr), args)
}

func dispatch(ctx context.Context, ui *console.Console, args []string) int {
	if len(args) == 0 {
		args = []string{"-h"}
	} else if args[0] == "help" {
		args = slices.Concat(args[1:], []string{"-h"})
	}
	all := commands()
	app := &cli.CLI{
		Name:         "bivy",
		Version:      versionLine(),
		Args:         args,
		Commands:     map[string]cli.CommandFactory{},
		Autocomplete: true,
		HelpFunc:     func(map[string]cli.CommandFactory) string { return overview(all) },
		HelpWriter:   ui.Stdout,
		ErrorWriter:  ui.Stderr,
	}
	for _, c := range all {
		for _, name := range c.spellings() {
			app.Commands[name] = func() (cli.Command, error) { return &boundCommand{c, ctx, ui}, nil }
		}
	}
	// The shell sets COMP_LINE when it asks for completions of a half-typed command.
	if name := app.Subcommand(); name != "" && app.Commands[name] == nil && os.Getenv("COMP_LINE") == "" {
		ui.Failure(usagef("unknown command %q%s", name, suggestCommand(name, all)))
		ui.Notef("Run `bivy -h` for the commands.")
		return 127
	}
	code, err := app.Run()
	if err != nil {
		ui.Failure(err)
	}
	return code
}

// spellings lists the command's name, and its name under an alias.
func (c command) spellings() []string {
	first, _, _ := strings.Cut(c.name, " ")
	if alias, ok := aliases[first]; ok {
		return []string{c.name, alias + strings.TrimPrefix(c.name, first)}
	}
	return []string{c.name}
}
