//go:build bench

package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bivyfn/bivy/e2e/internal/harness"
)

// unusedAddress returns a loopback address for a server that cannot pick and report its own.
func unusedAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return l.Addr().String()
}

// runBaseline runs a server in dir until the test ends, and returns its URL once it gives warmReply.
func runBaseline(t *testing.T, dir, address, program string, args ...string) string {
	log, err := os.CreateTemp(dir, "log")
	require.NoError(t, err)
	server := exec.CommandContext(t.Context(), program, args...)
	server.Dir, server.Stdout, server.Stderr = dir, log, log
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	server.WaitDelay = harness.Patience
	require.NoError(t, server.Start(), "`make bench-tools` installs the baselines")
	t.Cleanup(func() {
		_ = server.Wait() // it ends by our signal
		_ = log.Close()
		if output, _ := os.ReadFile(log.Name()); t.Failed() && len(output) > 0 {
			t.Logf("%s said:\n%s", program, output)
		}
	})
	url := "http://" + address + "/"
	awaitWarmReply(t, url)
	return url
}

func awaitWarmReply(t *testing.T, url string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: harness.Patience}
	harness.Eventually(t, url+" to answer", func() error {
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		if err == nil && (resp.StatusCode != http.StatusOK || string(body) != warmReply) {
			err = fmt.Errorf("%s: %q", resp.Status, body)
		}
		return err
	})
}

const nginxConfig = `
daemon off;
worker_processes auto;
pid nginx.pid;
events {}
http {
  access_log off;
  keepalive_requests 100000000;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  upstream handler {
    %s
    keepalive 64;
    keepalive_requests 100000000;
  }
  server {
    listen %s;
    location / {
      proxy_pass http://handler;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
    }
  }
}`

// behindNginx returns the URL of an nginx in front of the servers at upstreams.
func behindNginx(t *testing.T, upstreams []string) string {
	dir, address, servers := t.TempDir(), unusedAddress(t), ""
	for _, upstream := range upstreams {
		servers += "server " + upstream + ";"
	}
	config := fmt.Sprintf(nginxConfig, servers, address)
	if os.Geteuid() == 0 {
		// Its default group, nobody, is not on every system.
		config = "user root root;" + config
	}
	harness.WriteFiles(t, dir, map[string]string{"nginx.conf": config})
	output, err := exec.CommandContext(t.Context(), "nginx", "-t", "-p", dir, "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf")).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return runBaseline(t, dir, address, "nginx", "-p", dir, "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf"))
}

const (
	traefikConfig = `
global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints: {web: {address: %q}}
providers: {file: {filename: routes.yml, watch: false}}
`
	traefikRoutes = `
http:
  routers: {handler: {rule: 'PathPrefix("/")', service: handler}}
  services: {handler: {loadBalancer: {servers: [%s]}}}
`
)

// behindTraefik returns the URL of a Traefik in front of the servers at upstreams.
func behindTraefik(t *testing.T, upstreams []string) string {
	dir, address, servers := t.TempDir(), unusedAddress(t), ""
	for _, upstream := range upstreams {
		servers += fmt.Sprintf("{url: %q},", "http://"+upstream)
	}
	harness.WriteFiles(t, dir, map[string]string{
		"traefik.yml": fmt.Sprintf(traefikConfig, address),
		"routes.yml":  fmt.Sprintf(traefikRoutes, servers),
	})
	return runBaseline(t, dir, address, "traefik", "--configFile="+filepath.Join(dir, "traefik.yml"))
}
