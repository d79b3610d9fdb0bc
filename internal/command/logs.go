package command

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/observe/logbook"
)

var logsCommand = command{
	name: "logs", synopsis: "Show a function's output", usage: "[NAME]", example: "bivy logs -f -since 10m hello", setup: showLogs,
	details: "Merges the recent lines of all of a function's instances, also of those that have ended. " +
		"Each has its time, version, instance and stream. Without NAME, shows every function of the namespace.",
}

func showLogs(f *flagSet) runFunc {
	var q api.LogQuery
	follow := f.Bool("f", false, "Go on printing new lines until interrupted.")
	f.Func("n", "Start with only the last `number` of lines. Default: all that are kept.", func(text string) error {
		n, err := parseNumber(text, 0)
		q.Tail = &n
		return err
	})
	since := f.String("since", "", "Leave out lines before this `time`: a duration such as 10m, or RFC 3339.")
	asJSON := f.Bool("json", false, "Print each line as a JSON object.")
	return func(ctx context.Context, x *execution) (err error) {
		if len(x.args) > 0 {
			if q.Function = x.args[0]; q.Function == "" {
				return usagef("NAME is empty")
			}
		}
		if *since != "" {
			if q.Since, err = logbook.ParseSince(*since, time.Now()); err != nil {
				return usagef("-%s", api.AsError(err).Message)
			}
		}
		each := func(line api.LogLine) error { return x.printLogLine(line, *asJSON) }
		if *follow {
			if err := x.client.FollowLogs(ctx, q, each); ctx.Err() == nil {
				return err
			}
			return nil // an interrupt is how following ends
		}
		lines, err := x.client.Logs(ctx, q)
		if err == nil && len(lines) == 0 && !*asJSON {
			x.Notef("No lines")
		}
		for _, line := range lines {
			if err := each(line); err != nil {
				return err
			}
		}
		return err
	}
}

func (x *execution) printLogLine(line api.LogLine, asJSON bool) error {
	if asJSON {
		data, err := json.Marshal(line)
		if err == nil {
			x.Printf("%s", data)
		}
		return err
	}
	name, in := line.Function, console.Plain
	if x.client.Namespace() == api.AllNamespaces {
		name = line.Namespace + "/" + name
	}
	if line.Stream == api.LogBivy {
		in = console.Yellow
	}
	// An instance's ID starts with the time, so its end is what tells it apart.
	source := fmt.Sprintf("%s@%d %s", name, line.Version, line.Instance[max(0, len(line.Instance)-8):])
	x.Colourf(in, "%s %s %-6s %s", line.Time.Local().Format("2006-01-02T15:04:05.000Z07:00"), source, line.Stream, line.Text)
	return nil
}
