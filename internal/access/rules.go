package access

import (
	"slices"
	"strings"
)

// Capability is one of those that Nomad's policies grant in a namespace.
type Capability string

// The capabilities that Bivy asks for.
const (
	ListJobs    Capability = "list-jobs"
	ReadJob     Capability = "read-job"
	SubmitJob   Capability = "submit-job"
	DispatchJob Capability = "dispatch-job"
	ReadLogs    Capability = "read-logs"
	// ReadFS includes ReadLogs.
	ReadFS Capability = "read-fs"

	mountCSI       Capability = "csi-mount-volume"
	mountReadOnly  Capability = "mount-readonly"
	mountReadWrite Capability = "mount-readwrite"
	levelRead      Capability = "read"
	levelWrite     Capability = "write"
	deny           Capability = "deny"
)

// policy is a policy as Nomad has parsed it, with shorthands such as policy = "write" spelled out.
type policy struct {
	Namespaces, HostVolumes []namedRule
	Node, Plugin            *struct{ Policy Capability }
}

type namedRule struct {
	Name         string
	Capabilities []Capability
}

// rules is the sum of a token's policies. It does not change once it is shared.
type rules struct {
	management              bool
	namespaces, hostVolumes table
	node, plugin            grants
}

func newRules() *rules { return &rules{namespaces: table{}, hostVolumes: table{}} }

func (r *rules) add(p *policy) {
	r.namespaces.add(p.Namespaces)
	r.hostVolumes.add(p.HostVolumes)
	if p.Node != nil {
		r.node = append(r.node, p.Node.Policy)
	}
	if p.Plugin != nil {
		r.plugin = append(r.plugin, p.Plugin.Policy)
	}
}

type grants []Capability

func (g grants) allow(anyOf ...Capability) bool {
	return !slices.Contains(g, deny) && slices.ContainsFunc(anyOf, func(c Capability) bool { return slices.Contains(g, c) })
}

// table holds the grants of each name or pattern.
type table map[string]grants

func (t table) add(rules []namedRule) {
	for _, rule := range rules {
		t[rule.Name] = append(t[rule.Name], rule.Capabilities...)
	}
}

// lookup picks the one rule that applies, as Nomad does: that of the name itself, or else of
// the matching pattern with the most letters, and among equals the last in byte order.
func (t table) lookup(name string) grants {
	if exact, ok := t[name]; ok && !strings.Contains(name, "*") {
		return exact
	}
	best, most := "", -1
	for pattern := range t {
		letters := len(pattern) - strings.Count(pattern, "*")
		if matches(pattern, name) && (letters > most || letters == most && pattern > best) {
			best, most = pattern, letters
		}
	}
	if most < 0 {
		return nil
	}
	return t[best]
}

// allowAll reports whether no name, present or future, is refused.
func (t table) allowAll(anyOf ...Capability) bool {
	for _, g := range t {
		if !g.allow(anyOf...) {
			return false
		}
	}
	return t["*"] != nil
}

// matches lets each * of a pattern stand for any text.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(name, parts[0])
	if len(parts) == 1 || !ok {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
