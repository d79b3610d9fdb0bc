package command

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
)

const (
	exampleInvocation = "5f0c1a52"
	idPrefixDetails   = "A unique prefix of the ID will do."
	deadLetterDetails = "Give IDs, or -all. A unique prefix of an ID will do."
	invocationPage    = 500
	// listedError is how many characters of a call's error a list shows.
	listedError = 60
)

func invocationCommands() []command {
	verbs := []command{
		{name: "invocation list", synopsis: "List async calls and dead letters", example: "bivy invocation list -state dead", setup: listInvocations,
			details: "Lists unfinished calls, then dead ones, then those that succeeded. What a queue or watch has failed to deliver is among them."},
		{name: "invocation get", synopsis: "Show an async call or a dead letter, and its result", usage: "ID", details: idPrefixDetails,
			example: "bivy invocation get " + exampleInvocation, setup: getInvocation},
		{name: "invocation retry", synopsis: "Queue dead letters again", usage: "[ID...]", details: deadLetterDetails,
			example: "bivy invocation retry " + exampleInvocation, setup: retryInvocation},
		{name: "invocation delete", synopsis: "Drop dead letters", usage: "[ID...]", details: deadLetterDetails,
			example: "bivy invocation delete " + exampleInvocation, setup: deleteInvocation},
	}
	return append(verbs, group("invocation", "Inspect and retry async calls and dead letters", verbs))
}

func listInvocations(f *flagSet) runFunc {
	function := f.String("function", "", "List only the calls to the function of this `name`.")
	state := f.String("state", "", "List only the calls in this `state`: queued, running, succeeded or dead.")
	limit := f.Int("limit", 0, "Stop after this `number` of calls. Default: list all.")
	asJSON := f.json()
	return func(ctx context.Context, x *execution) error {
		if *limit < 0 {
			return usagef("-limit must not be negative")
		}
		calls, err := x.invocations(ctx, api.InvocationQuery{Function: *function, State: api.InvocationState(*state), Limit: invocationPage}, *limit)
		return show(x, calls, err, *asJSON, x.printInvocations)
	}
}

// invocations reads page after page. A call that moved on meanwhile appears once, in its later state.
func (x *execution) invocations(ctx context.Context, q api.InvocationQuery, limit int) ([]api.Invocation, error) {
	calls, places := []api.Invocation{}, map[string]int{}
	for {
		page, err := x.client.Invocations(ctx, q)
		if err != nil {
			return nil, err
		}
		for _, call := range page.Items {
			if place, seen := places[call.ID]; seen {
				calls[place] = call
			} else {
				places[call.ID], calls = len(calls), append(calls, call)
			}
		}
		if limit > 0 && len(calls) >= limit {
			return calls[:limit], nil
		}
		if q.After = page.Next; q.After == "" {
			return calls, nil
		}
	}
}

func (x *execution) printInvocations(calls []api.Invocation) {
	if len(calls) == 0 {
		x.Printf("No invocations")
		return
	}
	rows := [][]string{{"Namespace", "ID", "Function", "State", "Attempts", "Accepted", "Source", "Last Error"}}
	for _, c := range calls {
		cause := fmt.Sprintf("%.*s", listedError, c.Error)
		if len(cause) < len(c.Error) {
			cause += "..."
		}
		rows = append(rows, []string{c.Namespace, c.ID, calledFunction(&c), string(c.State), strconv.Itoa(c.Attempts), timestamp(c.Accepted), invocationSource(&c), cause})
	}
	x.namespacedTable(rows)
}

func calledFunction(c *api.Invocation) string {
	return api.FunctionReference{Name: c.Function, Version: c.Version}.String()
}

func invocationSource(c *api.Invocation) string {
	if c.Trigger == nil {
		return "async"
	}
	return fmt.Sprintf("%s %s: %s", c.Trigger.Kind, c.Trigger.Name, c.Event)
}

func getInvocation(f *flagSet) runFunc {
	bodyOnly := f.Bool("body", false, "Print only the body of the result.")
	requestOnly := f.Bool("request", false, "Print only the body of a dead letter's request, such as a queue's message.")
	asJSON := f.json()
	return func(ctx context.Context, x *execution) error {
		switch {
		case *bodyOnly && *asJSON:
			return usagef("give -body or -json, not both")
		case *requestOnly && (*bodyOnly || *asJSON):
			return usagef("give -request without -body or -json")
		}
		call, err := x.client.Invocation(ctx, x.args[0])
		switch {
		case err != nil || !*bodyOnly && !*requestOnly:
			return show(x, call, err, *asJSON, x.printInvocation)
		case *requestOnly && call.Request != nil:
			return x.writeBody(call.Request.Body)
		case *requestOnly && call.State == api.InvocationDead:
			return api.Errorf(api.ErrorNotAuthorized, "a dead letter's request is shown only to a token with read-job and read-logs")
		case *requestOnly:
			return fmt.Errorf("invocation %s is %s, and only a dead one shows its request", call.ID, call.State)
		case call.Result == nil:
			return fmt.Errorf("invocation %s is %s, and has no result yet", call.ID, call.State)
		case call.Result.Truncated:
			x.Notef("The result was too large to keep whole.")
		}
		return x.writeBody(call.Result.Body)
	}
}

func (x *execution) writeBody(body []byte) error {
	if console.IsTerminal(x.Stdout) {
		return console.CopyEscaped(x.Stdout, bytes.NewReader(body))
	}
	_, err := x.Stdout.Write(body)
	return err
}

func (x *execution) printInvocation(c *api.Invocation) {
	rows := [][]string{
		{"ID", c.ID}, {"Namespace", c.Namespace}, {"Function", calledFunction(c)}, {"State", string(c.State)},
		{"Attempts", strconv.Itoa(c.Attempts)}, {"Accepted", timestamp(c.Accepted)}, {"Source", invocationSource(c)},
	}
	if !c.NextAttempt.IsZero() {
		rows = append(rows, []string{"Next Attempt", timestamp(c.NextAttempt)})
	}
	if c.Error != "" {
		rows = append(rows, []string{"Last Error", c.Error})
	}
	if !c.Finished.IsZero() {
		rows = append(rows, []string{"Finished", timestamp(c.Finished)})
	}
	if c.Request != nil && c.Trigger == nil {
		rows = append(rows, []string{"Call", c.Request.Method + " " + c.Request.Path})
	}
	if c.Result != nil {
		rows = append(rows, []string{"Status", strconv.Itoa(c.Result.Status)})
	}
	x.Fields(rows)
	// Like every printf, the copies have nobody to tell of a failure.
	if c.Request != nil && len(c.Request.Body) > 0 {
		x.Heading("Request")
		_ = console.CopyEscaped(x.Stdout, bytes.NewReader(append(bytes.TrimSuffix(c.Request.Body, []byte("\n")), '\n')))
	}
	if c.Result == nil {
		return
	}
	if c.Result.Truncated {
		x.Heading("Result (truncated)")
	} else {
		x.Heading("Result")
	}
	_ = console.CopyEscaped(x.Stdout, bytes.NewReader(c.Result.Body))
}

func retryInvocation(f *flagSet) runFunc {
	return forEachDeadLetter(f, func(ctx context.Context, x *execution, id string) error {
		call, err := x.client.RetryInvocation(ctx, id)
		if err == nil {
			x.Printf("Queued invocation %s again", call.ID)
		}
		return err
	})
}

func deleteInvocation(f *flagSet) runFunc {
	return forEachDeadLetter(f, func(ctx context.Context, x *execution, id string) error {
		err := x.client.DeleteInvocation(ctx, id)
		if err == nil {
			x.Printf("Deleted invocation %s", id)
		}
		return err
	})
}

// forEachDeadLetter acts on the dead letters that the arguments or -all name. It goes on after a failure that concerns only one of them.
func forEachDeadLetter(f *flagSet, act func(ctx context.Context, x *execution, id string) error) runFunc {
	all := f.Bool("all", false, "Take every dead letter of the namespace, oldest first.")
	function := f.String("function", "", "With -all, take only those of the function of this `name`.")
	return func(ctx context.Context, x *execution) error {
		ids := x.args
		switch {
		case *all && len(ids) > 0:
			return usagef("give IDs or -all, not both")
		case !*all && *function != "":
			return usagef("-function needs -all")
		case !*all && len(ids) == 0:
			return usagef("ID is missing; for every dead letter, give -all")
		case *all:
			// The list is read first, so that a letter that dies again is not retried for ever.
			letters, err := x.invocations(ctx, api.InvocationQuery{Function: *function, State: api.InvocationDead, Limit: invocationPage}, 0)
			if err != nil {
				return err
			}
			if len(letters) == 0 {
				x.Printf("No dead letters")
			}
			for _, letter := range letters {
				ids = append(ids, letter.ID)
			}
		}
		failed := 0
		for _, id := range ids {
			err := act(ctx, x, id)
			if err == nil {
				continue
			}
			if len(ids) == 1 || !api.HasCode(err, api.ErrorNotFound) && !api.HasCode(err, api.ErrorConflict) {
				return err
			}
			failed++
			x.Notef("%v", err)
		}
		if failed > 0 {
			return fmt.Errorf("%d of %d dead letters were left out", failed, len(ids))
		}
		return nil
	}
}
