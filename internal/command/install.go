package command

import (
	"context"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/install"
)

var installCommand = command{
	name:     "install",
	synopsis: "Run Bivy on a Nomad cluster, or upgrade it",
	details: "Makes the servers' ACL policies and tokens, keeps their configuration in a Nomad variable, and runs them as a Nomad job. " +
		"The cluster is found by the standard NOMAD_* and CONSUL_* variables.\n\n" +
		"Run it again, with all the flags that should hold, to replace the servers one at a time.",
	example: "bivy install -config server.hcl -binary-url https://files.example.com/bivy.tar.gz",
	offline: true,
	setup: func(f *flagSet) runFunc {
		var o install.Options
		files := f.list("config", "An HCL `file` of server settings.")
		f.IntVar(&o.Count, "count", 2, "The `number` of servers, each on a node of its own.")
		f.StringVar(&o.Driver, "driver", "exec", "The servers' task `driver`: exec, docker or raw_exec.")
		f.StringVar(&o.Image, "image", "alpine:3", "The `image` that servers run in under docker.")
		f.StringVar(&o.BinaryPath, "binary-path", "", "The `path` of the bivy binary on the nodes.")
		f.StringVar(&o.BinaryURL, "binary-url", "", "The `url` from which nodes get the binary, or a tar.gz or zip with it.")
		f.StringVar(&o.BinaryChecksum, "binary-checksum", "", "The `sha256` that the file at -binary-url must have.")
		f.StringVar(&o.Volume, "volume", "", "The host `volume`, or csi:ID, that holds the archives in place of S3.")
		f.BoolVar(&o.Shared, "shared", false, "Every node has the same files in the archives' host volume or folder.")
		datacenters := f.list("datacenter", "A `datacenter` for the servers. Default: any.")
		f.StringVar(&o.NodePool, "node-pool", "", "The servers' node `pool`.")
		f.IntVar(&o.CPU, "cpu", 500, "The `MHz` that each server reserves.")
		f.IntVar(&o.Memory, "memory", 512, "The `MiB` that each server may use.")
		dryRun := f.Bool("dry-run", false, "Print the ACL policies and the job, and contact neither Nomad nor Consul.")
		asJSON := f.json()
		return func(ctx context.Context, x *execution) error {
			o.ConfigFiles, o.Datacenters = *files, *datacenters
			plan, err := install.NewPlan(ctx, o)
			if err != nil {
				return api.Errorf(api.ErrorInvalidArgument, "%v", err)
			}
			if *dryRun {
				return printInstallPlan(x, plan, *asJSON)
			}
			cluster, err := install.Connect(x.Notef)
			if err != nil {
				return err
			}
			result, err := cluster.Install(ctx, plan)
			if err != nil {
				return err
			}
			if *asJSON {
				return x.PrintJSON(result)
			}
			if result.Changed {
				x.Colourf(console.Green, "Bivy is running")
			} else {
				x.Printf("Bivy is running, and nothing has changed")
			}
			x.Fields([][]string{{"API", strings.Join(result.APIs, " ")}, {"Router", strings.Join(result.Routers, " ")}})
			return nil
		}
	},
}

func printInstallPlan(x *execution, plan *install.Plan, asJSON bool) error {
	nomadPolicy, consulPolicy := plan.Policies()
	if asJSON {
		return x.PrintJSON(map[string]any{"nomad_policy": nomadPolicy, "consul_policy": consulPolicy, "job": plan.Job()})
	}
	x.Colourf(console.Bold, "Nomad policy %s", install.JobID)
	x.Printf("%s", nomadPolicy)
	x.Colourf(console.Bold, "Consul policy %s", install.JobID)
	x.Printf("%s", consulPolicy)
	x.Colourf(console.Bold, "Nomad job %s, whose secrets are in the variable %s", install.JobID, install.VariablePath)
	return x.PrintJSON(plan.Job())
}

var uninstallCommand = command{
	name:     "uninstall",
	synopsis: "Take Bivy off a Nomad cluster, and keep its data",
	details: "Stops the servers and all functions and builds, and removes the tokens, policies and variable that install made. " +
		"Objects stay in Consul and archives in their storage, so installing again brings the functions back.",
	example: "bivy uninstall",
	offline: true,
	setup: func(*flagSet) runFunc {
		return func(ctx context.Context, x *execution) error {
			cluster, err := install.Connect(x.Notef)
			if err == nil {
				err = cluster.Uninstall(ctx)
			}
			if err == nil {
				x.Printf("Bivy is uninstalled. Its objects are still in Consul under bivy/, and its archives in their storage.")
			}
			return err
		}
	},
}
