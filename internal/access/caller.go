package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/bivyfn/bivy/api"
)

// Caller is the holder of a token, for the time of one request.
type Caller struct {
	// guard is nil if nothing is checked.
	guard *Guard
	token string
	rules *rules
}

// unchecked returns the caller of a cluster without ACLs, who may do everything.
func unchecked() *Caller { return &Caller{rules: &rules{management: true}} }

// String keeps the token out of anything that prints a caller by mistake.
func (Caller) String() string { return "[caller]" }

// Checked reports whether ACLs are on.
func (c *Caller) Checked() bool { return c.guard != nil }

// Unlimited reports whether every check would pass.
func (c *Caller) Unlimited() bool { return c.rules.management }

// May reports whether the caller has one of the capabilities in a namespace. For api.AllNamespaces, it must have one in each.
func (c *Caller) May(namespace string, anyOf ...Capability) bool {
	if namespace == api.AllNamespaces {
		return c.Unlimited() || c.rules.namespaces.allowAll(anyOf...)
	}
	return c.Unlimited() || c.rules.namespaces.lookup(namespace).allow(anyOf...)
}

// Require is May, with a refusal that says what is missing.
func (c *Caller) Require(namespace string, anyOf ...Capability) error {
	if namespace == api.AllNamespaces {
		return c.refuseUnless(c.May(namespace, anyOf...), "%s in every namespace", either(anyOf))
	}
	return c.refuseUnless(c.May(namespace, anyOf...), "%s in the namespace %.140q", either(anyOf), namespace)
}

// RequireSomewhere refuses a caller who has none of the capabilities in any namespace.
func (c *Caller) RequireSomewhere(anyOf ...Capability) error {
	found := false
	for _, g := range c.rules.namespaces {
		found = found || g.allow(anyOf...)
	}
	return c.refuseUnless(found, "%s in some namespace", either(anyOf))
}

// RequireManagement refuses all but management tokens.
func (c *Caller) RequireManagement() error { return c.refuseUnless(false, "management rights") }

// RequireRights refuses a caller who lacks any of the rights in a namespace.
func (c *Caller) RequireRights(ctx context.Context, namespace string, rights api.Rights) (err error) {
	for _, name := range rights.Capabilities {
		err = cmp.Or(err, c.Require(namespace, Capability(name)))
	}
	if rights.Nodes {
		err = cmp.Or(err, c.requireNodes())
	}
	for _, volume := range rights.Volumes {
		err = cmp.Or(err, c.requireVolume(namespace, volume))
	}
	// Each of these may ask Nomad, so they stop at the first refusal.
	for i := 0; i < len(rights.Secrets) && err == nil; i++ {
		err = c.requireVariable(ctx, namespace, rights.Secrets[i].Path())
	}
	return err
}

// requireNodes refuses a caller who may not read nodes.
func (c *Caller) requireNodes() error {
	return c.refuseUnless(c.rules.node.allow(levelRead, levelWrite), "node:read")
}

// requireVolume refuses a caller whose own job could not mount the volume.
func (c *Caller) requireVolume(namespace string, v api.Volume) error {
	if v.Type == "csi" {
		if err := c.Require(namespace, mountCSI); err != nil {
			return err
		}
		return c.refuseUnless(c.rules.plugin.allow(levelRead, levelWrite), "plugin:read, for the CSI volume %.140q", v.Source)
	}
	anyOf := []Capability{mountReadWrite}
	if v.ReadOnly {
		anyOf = []Capability{mountReadOnly, mountReadWrite}
	}
	return c.refuseUnless(c.rules.hostVolumes.lookup(v.Source).allow(anyOf...), "%s on the host volume %.140q", either(anyOf), v.Source)
}

// requireVariable refuses a caller who may not read a variable. The path must be that of a valid api.SecretRef.
func (c *Caller) requireVariable(ctx context.Context, namespace, path string) error {
	if c.Unlimited() {
		return nil
	}
	allowed, err := askCached(ctx, c.guard, c.token, "variable "+namespace+" "+path, func(ctx context.Context) (bool, error) {
		return c.guard.mayRead(ctx, c.token, namespace, path)
	})
	if err != nil {
		return unavailable(ctx, err)
	}
	return c.refuseUnless(allowed, "read on the variable %q in the namespace %q", path, namespace)
}

func (c *Caller) refuseUnless(allowed bool, format string, args ...any) error {
	if allowed || c.Unlimited() {
		return nil
	}
	who := "the Nomad token lacks"
	if c.token == "" {
		who = "the request has no Nomad token, and needs"
	}
	return api.Errorf(api.ErrorNotAuthorized, "%s %s", who, fmt.Sprintf(format, args...))
}

func either(anyOf []Capability) string {
	names := make([]string, len(anyOf))
	for i, c := range anyOf {
		names[i] = string(c)
	}
	return strings.Join(names, " or ")
}
