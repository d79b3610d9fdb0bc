package command

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// flagSet is a command's flags. A word in `backquotes` in a flag's usage names its value.
type flagSet struct {
	*flag.FlagSet
	// passThrough takes everything as an argument.
	passThrough bool
}

func newFlagSet() *flagSet {
	f := &flagSet{FlagSet: flag.NewFlagSet("bivy", flag.ContinueOnError)}
	f.SetOutput(io.Discard)
	return f
}

// parse sets the flags and returns the arguments. Flags may follow arguments, up to a "--".
func (f *flagSet) parse(words []string) (args []string, err error) {
	if f.passThrough {
		return words, nil
	}
	for len(words) > 0 {
		if err := f.Parse(words); err != nil {
			return nil, f.explain(err)
		}
		rest := f.Args()
		if used := len(words) - len(rest); len(rest) == 0 || used > 0 && words[used-1] == "--" {
			return append(args, rest...), nil
		}
		args, words = append(args, rest[0]), rest[1:]
	}
	return args, nil
}

func (f *flagSet) explain(err error) error {
	if errors.Is(err, flag.ErrHelp) {
		return err
	}
	// The flag package's other errors are only text.
	typed, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: ")
	if !unknown {
		return usagef("%v", err)
	}
	var names []string
	f.VisitAll(func(option *flag.Flag) { names = append(names, "-"+option.Name) })
	return usagef("unknown flag %s%s", typed, didYouMean(typed, names))
}

// clientConfig declares the flags that say how to reach the API. They are
// Func flags so that help never prints a token from the environment.
func (f *flagSet) clientConfig() *api.Config {
	config := api.DefaultConfig()
	f.Func("address", "The API's `url`. Overrides BIVY_ADDR. Default: "+api.DefaultAddress+".", assign(&config.Address))
	f.Func("ca-cert", "A PEM `file` of the CA that signed the API's certificate. Overrides BIVY_CACERT and NOMAD_CACERT.", assign(&config.CACert))
	f.Func("namespace", "The Nomad `namespace` to work in. Overrides NOMAD_NAMESPACE.", assign(&config.Namespace))
	f.Func("token", "A Nomad ACL `token`. Overrides NOMAD_TOKEN.", assign(&config.Token))
	return &config
}

func assign(field *string) func(string) error {
	return func(value string) error {
		*field = value
		return nil
	}
}

func (f *flagSet) json() *bool { return f.Bool("json", false, "Print JSON.") }

// list declares a flag that may be repeated.
func (f *flagSet) list(name, usage string) *[]string {
	var values []string
	f.Func(name, usage+" May be repeated.", func(value string) error {
		values = append(values, value)
		return nil
	})
	return &values
}

// pairs declares a NAME=VALUE flag that may be repeated.
func (f *flagSet) pairs(name, usage string) map[string]string {
	values := map[string]string{}
	f.Func(name, usage+" May be repeated.", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return fmt.Errorf("write it as NAME=VALUE")
		}
		values[key] = value
		return nil
	})
	return values
}
