// Package install runs Bivy's servers as a Nomad job, removes them, and checks a cluster.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/server"
)

const (
	// Namespace is the servers' own.
	Namespace = nomadjob.SystemNamespace
	// JobID also names the ACL policies.
	JobID = "bivy-server"
	// VariablePath is one that Nomad lets the job read without a policy.
	VariablePath = "nomad/jobs/" + JobID

	taskName = "server"
	// mark tells what Install made from what an operator did.
	mark = "Made by bivy install"
)

// Options are the choices that are not part of a server's configuration.
type Options struct {
	ConfigFiles []string
	Count       int
	Driver      string
	// Image is for the docker driver.
	Image                                 string
	BinaryPath, BinaryURL, BinaryChecksum string
	// Volume holds the archives: a host volume's name, or "csi:" and an ID.
	Volume string
	// Shared is the operator's word that all nodes see the same archives folder.
	Shared      bool
	Datacenters []string
	NodePool    string
	CPU, Memory int
}

// Plan is an installation that has been checked as far as can be without the cluster.
type Plan struct {
	options   Options
	config    *server.Config
	listeners []listener
	binary    binary
	files     *files
	// env is the part of the servers' environment that is no secret.
	env map[string]string
}

// listener is where a server listens. No host means the node's address, and port 0 one that Nomad picks.
type listener struct {
	block, host string
	port        int
}

// NewPlan reads the configuration, the files that it names, and the binary.
func NewPlan(ctx context.Context, o Options) (*Plan, error) {
	p := &Plan{options: o, config: server.DefaultConfig(), files: &files{}}
	c := p.config
	c.API.Address, c.Router.Address, c.RPC.Address, c.Downloads.Address = ":4680", ":4688", ":4681", ":4682"
	if err := c.Load(o.ConfigFiles...); err != nil {
		return nil, err
	}
	if c.DataDir != "" {
		return nil, errors.New("data_dir: leave it out, since an installed server works in its allocation's folder")
	}
	c.DataDir = "local/data"
	p.options.Driver = cmp.Or(o.Driver, "exec")
	if err := errors.Join(c.Validate(), p.options.validate(), p.findListeners(), p.checkStorage()); err != nil {
		return nil, err
	}
	if err := errors.Join(p.checkKeys(), p.files.addConfigs(o.ConfigFiles), p.findAgents()); err != nil {
		return nil, err
	}
	var err error
	p.binary, err = findBinary(ctx, o)
	return p, err
}

func (o Options) validate() error {
	var mistakes []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			mistakes = append(mistakes, fmt.Errorf(format, args...))
		}
	}
	check(o.Count >= 1, "-count: must be 1 or more, not %d", o.Count)
	check(o.CPU >= 1 && o.Memory >= 64, "-cpu must be 1 or more, and -memory 64 or more")
	check(slices.Contains([]string{"exec", "docker", "raw_exec"}, o.Driver), "-driver: %q is not exec, docker or raw_exec", o.Driver)
	check((o.BinaryPath == "") != (o.BinaryURL == ""), "say how the binary reaches the nodes, with either -binary-path or -binary-url")
	check(o.BinaryPath == "" || path.IsAbs(o.BinaryPath), "-binary-path: %q is not an absolute path", o.BinaryPath)
	check(o.BinaryChecksum == "" || o.BinaryURL != "", "-binary-checksum is only for -binary-url")
	for _, text := range slices.Concat(o.Datacenters, []string{o.Image, o.BinaryPath, o.BinaryURL, o.Volume, o.NodePool}) {
		check(!strings.Contains(text, "${") && !strings.Contains(text, "%{"), "%q cannot hold ${ or %%{, which Nomad would read as a template", text)
	}
	return errors.Join(mistakes...)
}

func (p *Plan) findListeners() error {
	c := p.config
	var mistakes []error
	for _, entry := range [][2]string{{"api", c.API.Address}, {"router", c.Router.Address}, {"rpc", c.RPC.Address}, {"downloads", c.Downloads.Address}} {
		block, address := entry[0], entry[1]
		public := block == "api" || block == "router"
		if public && !slices.Contains(c.Roles, block) {
			continue
		}
		host, digits, _ := net.SplitHostPort(address)
		port, err := strconv.ParseUint(digits, 10, 16)
		ip, _ := netip.ParseAddr(host)
		if err != nil || host != "" && !ip.IsUnspecified() && (!public || !ip.IsLoopback()) {
			mistakes = append(mistakes, fmt.Errorf(`%s.address: %q will not do on every node; write ":PORT" for the node's address, or "0.0.0.0:PORT"`, block, address))
		}
		p.listeners = append(p.listeners, listener{block, host, int(port)})
	}
	if c.RPC.Advertise != "" {
		mistakes = append(mistakes, errors.New("rpc.advertise: leave it out, since each installed server advertises its node's address"))
	}
	return errors.Join(mistakes...)
}

// checkStorage refuses archives that would go with an allocation or stay behind on a node.
// Whether a host volume is on one node only is for checkVolume, which asks Nomad.
func (p *Plan) checkStorage() error {
	o, a := p.options, p.config.Archives
	switch {
	case a.S3 != nil:
		if o.Volume != "" {
			return errors.New("archives: give archives.s3 or -volume, not both")
		}
	case o.Driver == "raw_exec":
		if o.Volume != "" || !path.IsAbs(a.Path) || !o.Shared {
			return errors.New("archives would be lost when a server moves, and raw_exec mounts no volumes: set archives.s3, or set archives.path to a folder that all nodes share and pass -shared")
		}
	case o.Volume == "":
		return errors.New("archives would be lost with a server's allocation: set archives.s3, or name a volume with -volume")
	case a.Path != "":
		return errors.New("archives.path: leave it out, since -volume holds the archives")
	case o.Count > 1 && !o.Shared && !strings.HasPrefix(o.Volume, csiPrefix):
		return fmt.Errorf("%d servers need the same archives: set archives.s3, or pass -shared if the host volume %q has the same files on every node", o.Count, o.Volume)
	}
	return nil
}

// exposesAPI reports whether the API could be reached from another machine.
func (p *Plan) exposesAPI() bool {
	return slices.ContainsFunc(p.listeners, func(l listener) bool {
		ip, _ := netip.ParseAddr(l.host)
		return l.block == "api" && !ip.IsLoopback()
	})
}
