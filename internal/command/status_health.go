package command

import (
	"context"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
)

const (
	mostAttentionShown = 20
	healthPageSize     = 5000
)

func describeHealth(h api.Health) string {
	if h.State == "" {
		return "" // an older server works out none
	}
	return string(h.State) + ": " + h.Summary
}

func liveVersion(f *api.Function) string {
	if live := f.Status.Live; live != 0 && f.Spec.RolledBackTo == live {
		return versionNumber(live) + " (rolled back)"
	}
	return versionNumber(f.Status.Live)
}

// functionStates gives as many as it can, since the rest of a list is of use without them.
func functionStates(ctx context.Context, x *execution, options api.ListOptions) map[api.Key]string {
	states := map[api.Key]string{}
	for options.Limit = healthPageSize; ; {
		page, err := x.client.Health(ctx, api.HealthOptions{ListOptions: options})
		if err != nil {
			x.Notef("Cannot tell the functions' states: %s", api.AsError(err).Message)
			return states
		}
		for _, f := range page.Items {
			state := string(f.State)
			if f.State != api.HealthReady {
				state = describeHealth(f.Health)
			}
			states[api.Key{Kind: api.KindFunction, Namespace: f.Namespace, Name: f.Name}] = state
		}
		if options.After = page.Next; page.Next == "" {
			return states
		}
	}
}

func (x *execution) printAttention(page *api.HealthPage, err error) {
	// A token may be allowed the overview, and not the functions.
	if api.HasCode(err, api.ErrorNotAuthorized) || err == nil && page.Attention == 0 {
		return
	}
	x.Heading("Needs Attention")
	if err != nil {
		x.Colourf(console.Yellow, "Cannot tell: %s", api.AsError(err).Message)
		return
	}
	rows := [][]string{{"Namespace", "Function", "State"}}
	for _, f := range page.Items {
		rows = append(rows, []string{f.Namespace, f.Name, describeHealth(f.Health)})
	}
	x.namespacedTable(rows)
	if rest := page.Attention - len(page.Items); rest > 0 {
		x.Printf("And %d more, which `bivy function list` shows", rest)
	}
}
