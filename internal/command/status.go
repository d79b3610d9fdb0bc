package command

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/api"
)

var statusCommand = command{
	name:     "status",
	synopsis: "Show the platform, or one function",
	usage:    "[NAME]",
	details: "Without NAME, shows the routers and each environment's pool, with the reason if Nomad cannot place it. " +
		"With NAME, shows that function's instances, versions, triggers, recent traffic and last error.",
	example: "bivy status hello",
	setup: func(f *flagSet) runFunc {
		asJSON := f.json()
		return func(ctx context.Context, x *execution) error {
			if len(x.args) == 0 {
				status, err := x.client.Status(ctx)
				return show(x, status, err, *asJSON, x.printStatus)
			}
			report, err := x.client.FunctionReport(ctx, x.args[0])
			return show(x, report, err, *asJSON, func(report *api.FunctionReport) { x.printReport(ctx, report) })
		}
	},
}

func (x *execution) printStatus(status *api.Status) {
	fields := [][]string{{"Version", status.Version}, {"Namespace", x.client.Namespace()}, {"Routers", strings.Join(status.Routers, ", ")}}
	for _, kind := range api.Kinds() {
		stored := strconv.Itoa(status.Objects[kind])
		if kind == api.KindEnvironment {
			stored += ", and the built-in ones"
		}
		fields = append(fields, []string{capitalized(kind.Plural()), stored})
	}
	x.fields(fields)

	var pools [][]string
	for _, p := range status.Pools {
		pools = append(pools, []string{p.Environment, p.Namespace, strconv.Itoa(p.Size), strconv.Itoa(p.Ready),
			strconv.Itoa(p.Starting), strconv.Itoa(p.Allocations), strconv.Itoa(p.Instances)})
	}
	x.section("Pools", []string{"Environment", "Namespace", "Size", "Ready", "Starting", "Allocations", "Instances"}, pools)

	problems := slices.Clone(status.Problems)
	for _, p := range status.Pools {
		if p.Problem != "" {
			key := api.Key{Kind: api.KindEnvironment, Namespace: p.Namespace, Name: p.Environment}
			problems = append(problems, capitalized(key.String())+":\n"+indent(p.Problem))
		}
	}
	if len(problems) > 0 {
		x.heading("Problems")
		x.colourf(yellow, "%s", strings.Join(problems, "\n"))
	}
}

func (x *execution) printReport(ctx context.Context, report *api.FunctionReport) {
	f := report.Function
	scaling := f.Spec.Scaling
	x.fields(append(metadataFields(f), [][]string{
		{"Package", f.Spec.Package},
		{"Build", string(report.Build)},
		{"Entrypoint", f.Spec.Entrypoint},
		{"Live Version", versionNumber(f.Status.Live)},
		{"Scaling", strconv.Itoa(scaling.Min) + " to " + count(scaling.Max, "instance") + ", " + count(scaling.Concurrency, "call") + " each"},
	}...))

	var instances, versions, triggers [][]string
	for _, i := range report.Instances {
		// An instance's ID starts with the time, so its end tells it apart.
		instances = append(instances, []string{i.ID[max(0, len(i.ID)-8):], strconv.Itoa(i.Version), i.State, shortID(i.AllocationID), i.Address, timestamp(i.StartedAt)})
	}
	for _, v := range slices.Backward(f.Status.Versions) {
		versions = append(versions, []string{strconv.Itoa(v.Number), strconv.FormatBool(v.Number == f.Status.Live),
			string(v.State), v.Environment, shortID(v.Artifact.Sum), timestamp(v.CreatedAt)})
	}
	for _, key := range report.Triggers {
		triggers = append(triggers, x.triggerRow(ctx, key))
	}
	x.section("Instances", []string{"ID", "Version", "State", "Allocation", "Address", "Started"}, instances)
	x.section("Versions", []string{"Version", "Live", "State", "Environment", "Code", "Created"}, versions)
	x.section("Triggers", []string{"Kind", "Name", "State", "Last Delivery", "Last Error"}, triggers)
	x.printTraffic(report.Traffic)
	x.printFailedCall(report.LastFailedCall)

	if report.BuildError != "" {
		x.heading("Build Failed")
		x.printf("%s\nFor its log: bivy package logs %s", indent(report.BuildError), f.Spec.Package)
	}
	last := report.LastError
	if v := f.Status.Newest(); v != nil && v.Error != "" && (last == nil || !strings.Contains(last.Message, v.Error)) {
		x.heading("Version " + strconv.Itoa(v.Number) + " Failed")
		x.printf("%s", indent(v.Error))
	}
	if last != nil {
		x.heading("Last Error")
		x.printf("%s\n%s", timestamp(last.Time), indent(last.Message))
	}
}
