package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/confine"
	"github.com/bivyfn/bivy/internal/devcluster"
	"github.com/bivyfn/bivy/internal/server"
)

var devCommand = command{
	name:     "dev",
	synopsis: "Run the whole platform on this machine",
	usage:    "[PATH...]",
	details: "Starts a private Nomad, Consul and NATS on loopback, and applies the specs in PATH, " +
		"or else those in the working folder. " +
		"Functions run as you, with no isolation.\n\n" +
		"With -watch, each save of a spec or its code is applied, and what the specs no longer name is deleted. " +
		"Functions' logs appear here. A save that does not work leaves the last good code running.\n\n" +
		"Everything that was applied comes back with the same -data-dir, which is .bivy by default. " +
		"While it runs, the file env in that folder holds every address.",
	example: "bivy init python hello\nbivy dev -watch hello",
	offline: true,
	setup: func(f *flagSet) runFunc {
		files := f.list("config", "An HCL `file` of server settings.")
		watch := f.Bool("watch", false, "Apply again on each save, and show functions' logs.")
		specs, override := specFlags(f), serverFlags(f)
		return func(ctx context.Context, x *execution) error {
			config := devConfig()
			if err := config.Load(*files...); err != nil {
				return api.Errorf(api.ErrorInvalidArgument, "%v", err)
			}
			if err := override(config); err != nil {
				return err
			}
			project, err := openDevProject(specs(x), *watch)
			if err != nil {
				return err
			}
			defer project.close()
			return x.dev(ctx, config, project)
		}
	},
}

func devConfig() *server.Config {
	c := server.DefaultConfig()
	c.DataDir = ".bivy"
	c.LogLevel = "warn"
	c.RPC.Address = "127.0.0.1:0"
	c.Router.TrustedProxies = []string{"127.0.0.0/8", "::1/128"}
	c.Workers.Driver = "raw_exec"
	c.Workers.Env = map[string]string{"PATH": os.Getenv("PATH")}
	// Here the user is the operator.
	c.Archives.AllowFetch = []string{"public", "127.0.0.0/8", "::1/128"}
	return c
}

func (x *execution) dev(ctx context.Context, config *server.Config, project devProject) (err error) {
	if config.DataDir, err = filepath.Abs(config.DataDir); err != nil {
		return err
	}
	useOwnBuildSettings(ctx, config)
	config.Watches.AllowAll()
	// This is better heard of before the agents have started.
	if err := errors.Join(checkFree("-api-addr", config.API.Address), checkFree("-router-addr", config.Router.Address)); err != nil {
		return err
	}

	x.orderly.Store(true)
	if err := confine.AdoptOrphans(); err != nil {
		return err
	}
	go confine.ReapOrphans(ctx)

	log := newLogger(config.LogLevel)
	x.Notef("Starting Nomad and Consul in %s", config.DataDir)
	cluster, err := devcluster.Start(ctx, devcluster.Config{DataDir: config.DataDir, Logger: log})
	if err != nil {
		return err
	}
	envFile := filepath.Join(config.DataDir, "env")
	_ = os.Remove(envFile) // one may be left from a kill
	defer func() {
		_ = os.Remove(envFile) // it may not have been written
		err = errors.Join(err, cluster.Stop())
	}()
	config.Nomad.Address, config.Consul.Address = cluster.NomadAddr, cluster.ConsulAddr
	if config.NATS.URL == "" {
		broker, err := devcluster.StartNATS(filepath.Join(config.DataDir, "nats"), cluster.NATSPort)
		if err != nil {
			return err
		}
		defer broker.Stop()
		config.NATS.URL, config.NATS.StreamingCluster = broker.URL, devcluster.StreamingCluster
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		return server.Run(running, config, server.Options{Logger: log, Private: true, Ready: func(apiURL, routerURL string) {
			group.Go(func() error {
				caCert, err := x.connectToDev(apiURL, config)
				if err != nil {
					return err
				}
				return project.run(running, x, config.DataDir, func() error {
					return x.announceDev(running, envFile, apiURL, routerURL, caCert, config)
				})
			})
		}})
	})
	group.Go(func() error {
		select {
		case err := <-cluster.Done():
			return err
		case <-running.Done():
			return nil
		}
	})
	return group.Wait()
}

func checkFree(flag, address string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return api.Errorf(api.ErrorUnavailable, "%v; stop what uses it, such as another bivy dev, or pass %s", err, flag)
	}
	return l.Close()
}

// connectToDev gives x its client, and returns the certificate that the client trusts, if any.
func (x *execution) connectToDev(apiURL string, config *server.Config) (caCert string, err error) {
	if config.TLS != nil {
		if caCert, err = filepath.Abs(cmp.Or(config.TLS.CAFile, config.TLS.CertFile)); err != nil {
			return "", err
		}
	}
	x.client, err = api.NewClient(api.Config{Address: apiURL, CACert: caCert})
	return caCert, err
}

// announceDev prints the addresses, and writes them to envFile.
func (x *execution) announceDev(ctx context.Context, envFile, apiURL, routerURL, caCert string, config *server.Config) error {
	var env strings.Builder
	x.Printf("\nBivy is ready. Press Ctrl-C to stop it.")
	x.Printf("  %-9s %s/ui/", "Dashboard", apiURL)
	for _, a := range []struct{ label, variable, url string }{
		{"API", "BIVY_ADDR", apiURL},
		{"Router", "BIVY_ROUTER_ADDR", routerURL},
		{"Nomad", "NOMAD_ADDR", config.Nomad.Address},
		{"Consul", "CONSUL_HTTP_ADDR", config.Consul.Address},
		{"NATS", "NATS_URL", config.NATS.URL},
	} {
		fmt.Fprintf(&env, "export %s=%s\n", a.variable, console.ShellWord(a.url))
		x.Printf("  %-9s %s", a.label, a.url)
	}
	if caCert != "" {
		fmt.Fprintf(&env, "export BIVY_CACERT=%s\n", console.ShellWord(caCert))
	}
	x.Printf("For these in another shell: . %s", console.ShellWord(envFile))
	x.suggestCall(ctx, routerURL)
	// Whoever waits for the file must not see half of it.
	if err := os.WriteFile(envFile+".new", []byte(env.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(envFile+".new", envFile)
}

// suggestCall prints a curl line for the first route that needs nothing filled in.
func (x *execution) suggestCall(ctx context.Context, routerURL string) {
	page, err := x.client.Routes().Page(ctx, api.ListOptions{})
	if err != nil {
		return
	}
	for _, route := range page.Items {
		if s := route.Spec; s.Host == "" && s.BearerKey == "" && len(s.Methods) == 0 && !strings.ContainsAny(s.Path, ":* '\"$&;()<>|\\`!") {
			x.Printf("\nTry it:\n  curl %s%s", routerURL, s.Path)
			return
		}
	}
}
