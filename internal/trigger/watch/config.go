package watch

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/store"
)

// defaultMaxConsul is half of the connections that a Consul agent allows one address.
const defaultMaxConsul = 100

// Config is the server's watches block. Keys, Consul services and nodes
// belong to no namespace, and are read with Bivy's tokens, so the operator says which may be watched.
type Config struct {
	AllowPrefixes []string `hcl:"allow_prefixes,optional"`
	AllowServices []string `hcl:"allow_services,optional"`
	AllowNodes    *bool    `hcl:"allow_nodes,optional"`
	// MaxConsul is how many watches on Consul may run, since each holds a connection.
	MaxConsul *int `hcl:"max_consul,optional"`
}

// Validate reports all mistakes together.
func (c *Config) Validate() error {
	var mistakes []error
	for _, prefix := range c.AllowPrefixes {
		if strings.HasPrefix(prefix, "/") || strings.HasSuffix(prefix, "*") {
			mistakes = append(mistakes, fmt.Errorf(`watches.allow_prefixes: write %q without a leading slash or a star; "" allows every key`, prefix))
		}
	}
	for _, pattern := range c.AllowServices {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			mistakes = append(mistakes, fmt.Errorf(`watches.allow_services: %q is not a name, or a pattern such as "web-*"`, pattern))
		}
	}
	if c.ConsulLimit() < 0 {
		mistakes = append(mistakes, fmt.Errorf("watches.max_consul: must be 0 or more, not %d", c.ConsulLimit()))
	}
	return errors.Join(mistakes...)
}

// AllowAll lets users watch every prefix, service and node, unless the block says what is allowed.
func (c *Config) AllowAll() {
	if c.AllowPrefixes == nil && c.AllowServices == nil && c.AllowNodes == nil {
		c.AllowPrefixes, c.AllowServices, c.AllowNodes = []string{""}, []string{"*"}, new(true)
	}
}

func (c *Config) allowsNodes() bool { return c.AllowNodes != nil && *c.AllowNodes }

// ConsulLimit is MaxConsul, or its default.
func (c *Config) ConsulLimit() int { return *cmp.Or(c.MaxConsul, new(defaultMaxConsul)) }

// admitToRun checks again, since the configuration may have changed. Past the limit, the watches last written wait.
func (c *Config) admitToRun(w *api.Watch, mirror *store.Mirror) error {
	if err := c.admit(w); err != nil || w.Spec.Source == api.WatchNomad {
		return err
	}
	ahead := mirror.Select(func(_ api.Key, o api.Object) bool {
		other, ok := o.(*api.Watch)
		return ok && other.Spec.Source != api.WatchNomad && other.Metadata.UID != w.Metadata.UID &&
			cmp.Or(cmp.Compare(other.Metadata.ResourceVersion, w.Metadata.ResourceVersion), cmp.Compare(other.Metadata.UID, w.Metadata.UID)) < 0
	})
	if len(ahead) >= c.ConsulLimit() {
		return fmt.Errorf("at most %d watches on Consul may run: delete one, or raise watches.max_consul in the server's configuration", c.ConsulLimit())
	}
	return nil
}

func (c *Config) admit(w *api.Watch) error {
	s := w.Spec
	allowed, setting := s.Topic != nodeTopic || c.allowsNodes(), "allow_nodes"
	switch s.Source {
	case api.WatchConsulKV:
		setting = "allow_prefixes"
		allowed = slices.ContainsFunc(c.AllowPrefixes, func(prefix string) bool { return strings.HasPrefix(s.Prefix, prefix) })
	case api.WatchConsulService:
		setting = "allow_services"
		allowed = slices.ContainsFunc(c.AllowServices, func(pattern string) bool {
			matched, _ := path.Match(pattern, s.Service) // Validate has refused a bad pattern
			return matched
		})
	}
	if !allowed {
		return api.Errorf(api.ErrorNotAuthorized, "watching %q is not allowed by watches.%s in the server's configuration", s.Subject(), setting)
	}
	return nil
}
