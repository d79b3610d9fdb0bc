package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/internal/agentclient"
)

// findAgents gives the servers the operator's TLS settings, and the agents on their own nodes.
// The nomad and consul blocks override all of this.
func (p *Plan) findAgents() error {
	consulTLS, _ := strconv.ParseBool(os.Getenv("CONSUL_HTTP_SSL"))
	p.env = map[string]string{
		"NOMAD_ADDR":       localAgent(os.Getenv("NOMAD_ADDR"), false, "4646", "4646"),
		"CONSUL_HTTP_ADDR": localAgent(os.Getenv("CONSUL_HTTP_ADDR"), consulTLS, "8500", "8501"),
	}
	for _, name := range []string{"NOMAD_SKIP_VERIFY", "CONSUL_HTTP_SSL_VERIFY"} {
		if value := os.Getenv(name); value != "" {
			p.env[name] = value
		}
	}
	return errors.Join(p.carryTLS("NOMAD_", p.config.Nomad), p.carryTLS("CONSUL_", p.config.Consul))
}

// localAgent keeps an address's scheme, and its port unless that looks like a load balancer's.
func localAgent(address string, secure bool, plainPort, securePort string) string {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		u = &url.URL{}
	}
	scheme, port := "http", plainPort
	if secure || u.Scheme == "https" {
		scheme, port = "https", securePort
	}
	if !slices.Contains([]string{"", "80", "443"}, u.Port()) {
		port = u.Port()
	}
	return scheme + "://" + net.JoinHostPort("127.0.0.1", port)
}

func (p *Plan) carryTLS(prefix string, block *agentclient.Config) error {
	for _, setting := range [][2]string{{"CACERT", block.CAFile}, {"CLIENT_CERT", block.CertFile}, {"CLIENT_KEY", block.KeyFile}} {
		name, overridden := prefix+setting[0], setting[1] != ""
		paths := []string{os.Getenv(name)}
		if folder := os.Getenv(prefix + "CAPATH"); setting[0] == "CACERT" && paths[0] == "" && folder != "" {
			paths, _ = filepath.Glob(filepath.Join(folder, "*")) // the agent's client reports a bad folder
		}
		if overridden || len(paths) == 0 || paths[0] == "" {
			continue
		}
		var parts []string
		for _, path := range paths {
			text, err := readText(path)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			parts = append(parts, text)
		}
		p.env[name] = p.files.add(".pem", strings.Join(parts, "\n"))
	}
	return nil
}

// secretEnv is the rest of the servers' environment. It never has the operator's own tokens.
func (p *Plan) secretEnv(t tokens) file {
	env := map[string]string{"NOMAD_TOKEN": t.nomad, "CONSUL_HTTP_TOKEN": t.consul}
	if p.config.Archives.S3 != nil {
		names := []string{"AWS_REGION", "AWS_DEFAULT_REGION"}
		if p.carriesKeys() {
			names = append(names, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
		}
		for _, name := range names {
			env[name] = os.Getenv(name)
		}
	}
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		quoted, _ := json.Marshal(env[name]) // a string always encodes
		b.WriteString(name + "=" + string(quoted) + "\n")
	}
	return file{envPath, b.String()}
}
