package api

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// FunctionReference is how a trigger names what it calls, in its own namespace.
// It has either a Name or a Split.
type FunctionReference struct {
	Name string `json:"name,omitempty"`
	// Version pins one version. Zero follows the live one.
	Version int             `json:"version,omitempty"`
	Split   []FunctionShare `json:"split,omitempty"`
}

// FunctionShare is one target of a reference, with its weight among the others.
type FunctionShare struct {
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"`
	Weight  int    `json:"weight"`
}

// ParseFunctionReference reads "name" or "name@version".
func ParseFunctionReference(text string) (FunctionReference, error) {
	name, version, pinned := strings.Cut(text, "@")
	ref := FunctionReference{Name: name}
	if pinned {
		number, err := strconv.Atoi(version)
		if err != nil || number < 1 {
			return ref, Errorf(ErrorInvalidArgument, "%.80q: after @ comes a version number, as in %.63s@3", text, name)
		}
		ref.Version = number
	}
	return ref, nil
}

// Shares lists the targets. A reference with a Name has one.
func (r FunctionReference) Shares() []FunctionShare {
	if len(r.Split) > 0 {
		return r.Split
	}
	return []FunctionShare{{Name: r.Name, Version: r.Version, Weight: 1}}
}

// Pick chooses a target by weight. draw(n) gives a number from 0 to n-1.
func (r FunctionReference) Pick(draw func(n int) int) FunctionShare {
	total := 0
	for _, share := range r.Split {
		total += share.Weight
	}
	if total > 0 {
		point := draw(total)
		for _, share := range r.Split {
			if point -= share.Weight; point < 0 {
				return share
			}
		}
	}
	return FunctionShare{Name: r.Name, Version: r.Version}
}

// String gives "name", "name@3" or "name@3=90,name@4=10".
func (r FunctionReference) String() string {
	var parts []string
	for _, share := range r.Shares() {
		text := share.Name
		if share.Version != 0 {
			text += "@" + strconv.Itoa(share.Version)
		}
		if len(r.Split) > 0 {
			text = fmt.Sprintf("%s=%d", text, share.Weight)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ",")
}

func (r FunctionReference) keys(m *Metadata) []Key {
	var keys []Key
	for _, share := range r.Shares() {
		if key := m.key(KindFunction, share.Name); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

const maxShares = 8

func (c *checker) reference(r FunctionReference) {
	field := "function"
	if len(r.Split) > 0 {
		field = "function.split"
		if r.Name != "" || r.Version != 0 {
			c.fail(field, "give either one function or a split, not both")
		}
	}
	if len(r.Split) > maxShares {
		c.fail(field, "has %d targets; the limit is %d", len(r.Split), maxShares)
		return
	}
	total := 0
	for _, share := range r.Shares() {
		c.name(field, share.Name)
		c.between(field, share.Version, 0, 1<<30)
		c.between(field, share.Weight, 0, 1_000_000)
		total += share.Weight
	}
	if total == 0 {
		c.fail(field, "at least one weight must be above zero")
	}
}
