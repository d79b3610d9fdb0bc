package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"

	"github.com/bivyfn/bivy/internal/nomadjob"
	"github.com/bivyfn/bivy/internal/program"
	"github.com/bivyfn/bivy/jobspecs"
)

// WorkersConfig is the workers block: how allocations are run.
type WorkersConfig struct {
	Driver string `hcl:"driver,optional"`
	// Path is the bivy binary on the Nomad clients. It defaults to this process's.
	Path string `hcl:"path,optional"`
	// Platform is that of the nodes that run Path, such as "linux/arm64". It defaults to this process's.
	Platform    string               `hcl:"platform,optional"`
	Datacenters []string             `hcl:"datacenters,optional"`
	Env         map[string]string    `hcl:"env,optional"`
	Volumes     nomadjob.HostVolumes `hcl:"volume,block"`
}

// DownloadsConfig is the downloads block: a listener from which Nomad clients
// fetch this binary. It is plain HTTP because Nomad's fetcher cannot be given a
// CA. The binary is no secret, and the job holds its checksum.
type DownloadsConfig struct {
	// Address is empty for no listener.
	Address string `hcl:"address,optional"`
}

func (c *DownloadsConfig) validate() error {
	if _, _, err := net.SplitHostPort(c.Address); err != nil && c.Address != "" {
		return fmt.Errorf("downloads.address: %q is not a host:port", c.Address)
	}
	return nil
}

var platformPattern = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9]+$`)

func (w *WorkersConfig) validatePlatform() error {
	switch {
	case w.Platform == "":
	case !platformPattern.MatchString(w.Platform):
		return fmt.Errorf(`workers.platform: %q is not a system and an architecture, such as "linux/arm64"`, w.Platform)
	case w.Path == "":
		return errors.New("workers.platform needs workers.path, since workers otherwise run the server's own binary")
	}
	return nil
}

// machine is where environments run, unless they say otherwise.
func (w *WorkersConfig) machine() (system, arch string) {
	if system, arch, set := strings.Cut(w.Platform, "/"); set {
		return system, arch
	}
	return program.Machine()
}

// checkOwnBinary refuses to have isolated tasks run this binary, unless it is static.
func (c *Config) checkOwnBinary() error {
	startsTasks := c.has(roleScheduler) || c.has(roleBuilder)
	if !startsTasks || c.Workers.Path != "" || c.Workers.Driver == "raw_exec" && c.Downloads.Address == "" {
		return nil
	}
	return program.CheckStatic()
}

// platform is how this server has allocations run, apart from where they get the binary.
func (c *Config) platform(publicKey string) (p jobspecs.Platform, err error) {
	w := c.Workers
	p = jobspecs.Platform{
		Driver: w.Driver, WorkerPath: w.Path, PublicKey: publicKey, TLS: c.TLS != nil, Datacenters: w.Datacenters, Env: w.Env, ExecVolumes: w.Volumes.Mounts(),
	}
	p.System, p.Arch = w.machine()
	if p.WorkerPath == "" {
		p.WorkerPath, err = os.Executable()
	}
	return p, err
}
