package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/release"
)

// reportPins names the triggers that a rollback does not reach, each with the command that moves it.
func (x *execution) reportPins(ctx context.Context, f *api.Function) error {
	report, err := x.client.FunctionReport(ctx, f.Metadata.Name)
	if err != nil {
		return fmt.Errorf("the rollback is done, but triggers that pin a version could not be listed: %w", err)
	}
	for _, key := range report.Triggers {
		o, err := x.client.Objects(key.Kind).Get(ctx, key.Name)
		if api.HasCode(err, api.ErrorNotFound) {
			continue
		} else if err != nil {
			return fmt.Errorf("the rollback is done, but %s could not be checked for a pinned version: %w", key, err)
		}
		target := o.(api.Trigger).Target()
		moved, from := release.MovePins(target, f)
		if len(from) == 0 {
			continue
		}
		versions := make([]string, len(from))
		for i, number := range from {
			versions[i] = strconv.Itoa(number)
		}
		flag := "-function"
		if len(moved.Split) > 0 {
			flag = "-split"
		}
		if key.Namespace != api.DefaultNamespace {
			flag = "-namespace " + key.Namespace + " " + flag
		}
		x.Colourf(console.Yellow, "%s still sends calls to version %s, since it names %s. To move them:\n  bivy %s update %s %s %s",
			console.Capitalized(key.String()), strings.Join(versions, " and "), target, key.Kind, flag, moved, key.Name)
		if o.Meta().Project != "" {
			x.Colourf(console.Yellow, "Change its spec too, or the next apply moves them back.")
		}
	}
	return nil
}
