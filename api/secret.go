package api

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// SecretRef names one item of a Nomad variable as "path#key". The variable is
// in the namespace of the object that holds the reference.
type SecretRef string

// Path is the variable's path.
func (r SecretRef) Path() string {
	path, _, _ := strings.Cut(string(r), "#")
	return path
}

// Key is the item's name within the variable.
func (r SecretRef) Key() string {
	_, key, _ := strings.Cut(string(r), "#")
	return key
}

// Nomad's alphabet, without the empty segments by which two spellings could name one variable.
var secretPathPattern = regexp.MustCompile(`^[a-zA-Z0-9_~-]+(/[a-zA-Z0-9_~-]+)*$`)

const (
	maxSecretPath = 128
	// Every kept version holds a copy of the references, in one Consul value.
	maxSecretRefsSize = 4 << 10
)

// secretRef does not quote a malformed reference, which may be a value given by mistake.
func (c *checker) secretRef(field string, ref SecretRef) {
	path := ref.Path()
	switch root, _, _ := strings.Cut(path, "/"); {
	case path == "" || ref.Key() == "":
		c.fail(field, `must name an item of a Nomad variable as "path#key", such as "shop/db#password"`)
	case len(path) > maxSecretPath || !secretPathPattern.MatchString(path):
		c.fail(field, "a variable's path is up to %d letters, digits, dashes, underscores and tildes, in parts joined by single slashes", maxSecretPath)
	case root == "bivy" || root == "nomad":
		c.fail(field, "the variables under %s/ belong to the platform, and cannot be used as secrets", root)
	default:
		c.text(field, ref.Key())
	}
}

func (c *checker) secrets(field string, refs map[string]SecretRef, env map[string]string) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		size += len(name) + len(refs[name])
		c.variableName(field, name)
		if _, twice := env[name]; twice {
			c.fail(field, "%.80s is set in env too", name)
		}
		var one checker
		one.secretRef(field, refs[name])
		for _, found := range one.found {
			c.fail(field, "%.80s: %s", name, found.Message)
		}
	}
	if size > maxSecretRefsSize {
		c.fail(field, "holds %d bytes of names and references; the limit is %d", size, maxSecretRefsSize)
	}
}
