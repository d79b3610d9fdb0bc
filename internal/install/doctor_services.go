package install

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/discovery"
	"github.com/bivyfn/bivy/internal/version"
)

func (d *doctor) checkDrivers(ctx context.Context) Finding {
	w := d.config.Workers
	nodes, err := readNodes(ctx, d.nomad)
	if err != nil {
		return fail(err, `Set NOMAD_TOKEN to a token with node { policy = "read" }`)
	}
	nodes = slices.DeleteFunc(nodes, func(n *nomad.Node) bool {
		return !usable(n, w.Datacenters) || w.Platform != "" && w.Platform != n.Attributes["kernel.name"]+"/"+n.Attributes["cpu.arch"]
	})
	with := func(driver string) []*nomad.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(n *nomad.Node) bool { return !hasDriver(n, driver) })
	}
	summary := fmt.Sprintf("Of %d usable nodes, %d have docker, %d exec and %d raw_exec", len(nodes), len(with("docker")), len(with("exec")), len(with("raw_exec")))
	if !d.configured && len(with("docker"))+len(with("exec")) > 0 {
		return pass("%s", summary)
	}
	able := with(w.Driver)
	switch {
	case len(nodes) == 0 && w.Platform != "":
		return fail("No usable node is "+w.Platform, "Add one in workers.datacenters, or correct workers.platform")
	case len(able) == 0:
		return fail(summary, "Enable "+w.Driver+" on a client in workers.datacenters, or change workers.driver")
	case w.Driver == "raw_exec":
		return warn(summary+", and raw_exec isolates nothing", "Set workers.driver to docker or exec")
	case w.Driver == "exec":
		return d.checkChroot(able, summary)
	case w.Path != "" && slices.ContainsFunc(able, func(n *nomad.Node) bool { return n.Attributes["driver.docker.volumes.enabled"] != "true" }):
		return fail("A node does not let docker mount workers.path", "Set volumes { enabled = true } in its docker plugin, or leave workers.path out and let the servers hand out the binary")
	}
	return pass("%s", summary)
}

// checkChroot goes by host volumes, since a node does not show its chroot_env.
func (d *doctor) checkChroot(nodes []*nomad.Node, summary string) Finding {
	volumes := d.config.Workers.Volumes
	if len(volumes) == 0 {
		return warn(summary+". Without volumes, each exec task needs a copy of the interpreters, which takes many seconds",
			"Give the clients a small chroot_env and read-only host volumes for /usr and /lib, and name those in workers.volume blocks")
	}
	var gaps []string
	for _, n := range nodes {
		for _, v := range volumes {
			if n.HostVolumes[v.Source] == nil {
				gaps = append(gaps, fmt.Sprintf("%s lacks the host volume %q", n.Name, v.Source))
				break
			}
		}
	}
	if len(gaps) == 0 {
		return pass("%s, and each with exec has the workers' volumes", summary)
	}
	finding := warn(strings.Join(gaps[:min(5, len(gaps))], "; "), "Add a host_volume block to those clients, or correct workers.volume")
	if len(gaps) == len(nodes) {
		finding.Verdict = Fail
	}
	return finding
}

func (d *doctor) checkStorage(ctx context.Context) Finding {
	a := d.config.Archives
	switch {
	case !d.configured:
		return skip("No -config was given")
	case a.S3 != nil && a.S3.UsesRole():
		return skip("No keys are set, so each server tries its node's IAM role when it starts")
	case a.S3 != nil:
		if err := tryBucket(ctx, *a.S3); err != nil {
			return fail(err, "Make the bucket, let its keys read, write and delete, or correct archives.s3")
		}
		return pass("The bucket %s can be written and read", a.S3.Bucket)
	case a.Path == "":
		return warn("Archives go in each server's data_dir, or in the -volume of bivy install", "For more than one server, set archives.s3 or use a folder that all share")
	}
	probe, err := os.CreateTemp(a.Path, "."+probeName)
	if err != nil {
		return warn("This machine cannot write to archives.path: "+err.Error(), "Run the check where a server runs, and as its user")
	}
	_, _ = probe.Close(), os.Remove(probe.Name()) // it is empty
	return pass("The folder %s can be written on this machine", a.Path)
}

func tryBucket(ctx context.Context, config archive.S3Config) error {
	bucket, err := archive.NewS3(config, os.TempDir())
	if err != nil {
		return err
	}
	blob := api.LiteralArchive([]byte(rand.Text()))
	if err := bucket.Probe(ctx); err != nil {
		return err
	}
	if err := bucket.Put(ctx, blob.Checksum.Sum, bytes.NewReader(blob.Literal)); err != nil {
		return err
	}
	content, _, err := bucket.Open(ctx, blob.Checksum.Sum)
	if err == nil {
		err = content.Close()
	}
	return cmp.Or(err, bucket.Delete(ctx, blob.Checksum.Sum))
}

func (d *doctor) checkNATS(ctx context.Context) Finding {
	if d.config.NATS.URL == "" {
		return skip("nats.url is not set, so queues and async calls are off")
	}
	release, err := d.config.NATS.Probe(ctx)
	if err != nil {
		return fail(err, "Start NATS with JetStream, or correct the nats block")
	}
	return pass("Version %s, with JetStream", release)
}

func (d *doctor) checkServers(ctx context.Context) Finding {
	const jobFix = "See `nomad job status -namespace " + Namespace + " " + JobID + "`, or run `bivy install` again"
	peers, err := d.catalog().Peers(ctx, discovery.ServerService)
	if err != nil {
		return fail(err, "Set CONSUL_HTTP_TOKEN to a token that reads Bivy's services")
	}
	// Servers that were started by hand have no job.
	if job, _, err := d.nomad.Jobs().Info(JobID, query(ctx)); err == nil && len(peers) < *job.TaskGroups[0].Count {
		return fail(fmt.Sprintf("%d of %d installed servers are healthy", len(peers), *job.TaskGroups[0].Count), jobFix)
	}
	if len(peers) == 0 {
		return warn("No server is running", "Run `bivy install`, or `bivy server`")
	}
	urls, err := d.urls(ctx, discovery.APIService)
	if err != nil {
		return fail(err, "Set CONSUL_HTTP_TOKEN to a token that reads Bivy's services")
	}
	for _, url := range urls {
		if finding := d.checkAPI(ctx, url); finding.Verdict != Pass {
			return finding
		}
	}
	return pass("%d are healthy, and %d APIs answer with version %s", len(peers), len(urls), version.String())
}

func (d *doctor) apiClient(url, namespace string) (*api.Client, error) {
	config := api.DefaultConfig()
	config.Address, config.Token = url, d.nomadAgent.Token
	if tls := d.config.TLS; tls != nil {
		config.CACert = cmp.Or(tls.CAFile, config.CACert)
	}
	config.Namespace = cmp.Or(namespace, config.Namespace)
	return api.NewClient(config)
}

func (d *doctor) checkAPI(ctx context.Context, url string) Finding {
	client, err := d.apiClient(url, "")
	var status *api.Status
	if err == nil {
		status, err = client.Status(ctx)
	}
	if err != nil {
		return fail(fmt.Sprintf("%s: %v", url, err), "Let this machine reach that address, and put the address in the API's certificate and its CA in tls.ca_file")
	}
	problems := status.Problems
	for _, pool := range status.Pools {
		if pool.Problem != "" {
			problems = append(problems, "The environment "+pool.Environment+": "+pool.Problem)
		}
	}
	if len(problems) > 0 {
		return warn(strings.Join(problems, "; "), "See `bivy status`")
	}
	if status.Version != version.String() {
		return warn(fmt.Sprintf("%s runs version %s, and this is %s", url, status.Version, version.String()), "Upgrade whichever is older")
	}
	return pass("")
}
