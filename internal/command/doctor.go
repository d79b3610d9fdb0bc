package command

import (
	"context"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/install"
)

var doctorCommand = command{
	name:     "doctor",
	synopsis: "Check a cluster, and say what to fix",
	details: "Checks Nomad, Consul, the servers' permissions, drivers, storage, NATS and any running servers, as this machine sees them. " +
		"The cluster is found by the standard NOMAD_* and CONSUL_* variables. The exit code is 1 if a check fails.",
	example: "bivy doctor -config server.hcl",
	offline: true,
	setup: func(f *flagSet) runFunc {
		files := f.list("config", "An HCL `file` of server settings.")
		asJSON := f.json()
		return func(ctx context.Context, x *execution) error {
			findings := install.Diagnose(ctx, *files)
			if err := ctx.Err(); err != nil {
				return err
			}
			if !*asJSON {
				printFindings(x, findings)
			} else if err := x.PrintJSON(findings); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f install.Finding) bool { return f.Verdict == install.Fail }) {
				return exitCode(1)
			}
			return nil
		}
	},
}

func printFindings(x *execution, findings []install.Finding) {
	colours := map[install.Verdict]console.Colour{install.Pass: console.Green, install.Warn: console.Yellow, install.Fail: console.Red}
	indent := strings.Repeat(" ", 29)
	for _, f := range findings {
		x.Colourf(colours[f.Verdict], "%-8s %-19s %s", f.Verdict, f.Check, strings.ReplaceAll(f.Detail, "\n", "\n"+indent))
		if f.Fix != "" {
			x.Printf("%sFix: %s", indent, f.Fix)
		}
	}
}
