package command

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"strings"
	"sync/atomic"

	"github.com/posener/complete"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/command/deploy"
)

// command describes one command. table.go lists them all.
type command struct {
	// name is one word, or a noun and a verb.
	name     string
	synopsis string
	// usage names the arguments, and so fixes how many there may be:
	// "NAME", "[NAME]", "[PATH...]".
	usage string
	// details is optional text for -h, in paragraphs.
	details string
	example string
	// offline commands get no client, and no -address, -namespace or -token.
	offline bool
	// hidden commands are left out of the overview.
	hidden bool
	// failureCode is the exit code for an error. Zero means 1.
	failureCode int
	// setup declares the flags, and returns the function that uses their values.
	setup func(f *flagSet) runFunc
}

// runFunc does a command's work. SIGINT and SIGTERM cancel ctx.
type runFunc func(ctx context.Context, x *execution) error

// execution is what one run of a command works with.
type execution struct {
	*console.Console
	args   []string
	client *api.Client
	// orderly is set by a command once it runs things that it must stop. An interrupt then waits for it.
	orderly atomic.Bool
}

func (x *execution) deployer() *deploy.Deployer { return deploy.New(x.Console, x.client) }

// boundCommand adapts a command to the cli package, whose Run takes no context.
type boundCommand struct {
	command
	ctx context.Context
	ui  *console.Console
}

func (c command) declare() (*flagSet, runFunc, *api.Config) {
	f := newFlagSet()
	run := c.setup(f)
	if c.offline {
		return f, run, nil
	}
	return f, run, f.clientConfig()
}

func (b *boundCommand) Synopsis() string { return b.synopsis }

func (b *boundCommand) Help() string { return b.help() }

func (b *boundCommand) Run(args []string) int {
	err := b.execute(args)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if b.ctx.Err() != nil && errors.Is(err, context.Canceled) {
		b.ui.Notef("Interrupted: the command did not finish")
		return cmp.Or(b.failureCode, 130)
	}
	b.ui.Failure(err)
	if _, ok := errors.AsType[console.UsageError](err); ok {
		b.ui.Notef("Run `bivy %s -h` for help.", b.name)
	}
	return cmp.Or(b.failureCode, 1)
}

func (b *boundCommand) execute(args []string) error {
	f, run, config := b.declare()
	args, err := f.parse(args)
	if errors.Is(err, flag.ErrHelp) {
		b.ui.Printf("%s", b.help())
		return nil
	} else if err != nil {
		return err
	}
	if err := checkArguments(b.usage, args); err != nil {
		return err
	}
	x := &execution{Console: b.ui, args: args}
	if config != nil {
		if x.client, err = api.NewClient(*config); err != nil {
			return err
		}
	}
	return x.interruptibly(b.ctx, run)
}

func checkArguments(usage string, args []string) error {
	names := strings.Fields(usage)
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return usagef("%s is missing", names[len(args)])
	}
	if len(args) > len(names) && !strings.Contains(usage, "...") {
		return usagef("unexpected argument %q", args[len(names)])
	}
	return nil
}

func (b *boundCommand) AutocompleteArgs() complete.Predictor {
	if strings.Contains(b.usage, "PATH") {
		return complete.PredictFiles("*.hcl")
	}
	return complete.PredictNothing
}

func (b *boundCommand) AutocompleteFlags() complete.Flags {
	f, _, _ := b.declare()
	flags := complete.Flags{}
	f.VisitAll(func(option *flag.Flag) {
		switch placeholder, _ := flag.UnquoteUsage(option); placeholder {
		case "":
			flags["-"+option.Name] = complete.PredictNothing
		case "file", "path", "folder":
			flags["-"+option.Name] = complete.PredictFiles("*")
		default:
			flags["-"+option.Name] = complete.PredictAnything
		}
	})
	return flags
}

// group is the command that stands for a noun without its verb.
func group(name, synopsis string, verbs []command) command {
	var names []string
	for _, verb := range verbs {
		names = append(names, strings.TrimPrefix(verb.name, name+" "))
	}
	return command{
		name: name, synopsis: synopsis, usage: "COMMAND...", example: verbs[0].example, offline: true,
		setup: func(f *flagSet) runFunc {
			f.passThrough = true
			return func(_ context.Context, x *execution) error {
				return usagef("unknown command %q%s", name+" "+x.args[0], suggestVerb(x.args[0], names))
			}
		},
	}
}
