package secrets

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bivyfn/bivy/api"
)

func TestRedact(t *testing.T) {
	set := Set{Values: map[string]string{"A": "abcd", "B": "cdef", "EMPTY": "", "KEY": "{\nfirst-line\nsecond\"line-end\n}"}}
	require.Equal(t, "x [redacted] {} [redacted]", set.Redact("x abcdef {} abcd"))
	require.Equal(t, `"[redacted]"`, set.Redact(strconv.Quote(set.Values["KEY"])))
}

func TestNoValueSurvivesRedaction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[A-C]{6,9}`)
		parts := rapid.SliceOfN(word, 1, 3).Draw(t, "parts")
		value := strings.Join(parts, rapid.SampledFrom([]string{"\n", `"`, `\`, "é", "\t"}).Draw(t, "separator"))
		quoted, err := json.Marshal(value)
		require.NoError(t, err)
		clean := Set{Values: map[string]string{"S": value}}.Redact(fmt.Sprintf("%s%s%s %+q", word.Draw(t, "before"), value, quoted, value))
		for _, part := range parts {
			require.NotContains(t, clean, part)
		}
	})
}

func TestResolveRefusesWhatNoEnvironmentCanHold(t *testing.T) {
	values := map[api.SecretRef]string{"a#nul": "x\x00y", "a#large": strings.Repeat("x", 60<<10)}
	lookup := func(ref api.SecretRef) (Value, error) { return Value{Text: values[ref]}, nil }
	_, err := Resolve(map[string]api.SecretRef{"BINARY": "a#nul"}, lookup)
	require.ErrorContains(t, err, "secret BINARY: the value of a#nul contains a NUL byte")
	_, err = Resolve(map[string]api.SecretRef{"ONE": "a#large", "TWO": "a#large"}, lookup)
	require.ErrorContains(t, err, "secret TWO: with it, the values come to more than 96 KiB")
}

func TestOnlyHeldVariablesOutlastTheBound(t *testing.T) {
	c := New(nil, hclog.NewNullLogger())
	defer c.Hold("default", "held#k")()
	for i := range maxUnheld + 10 {
		c.Hold("default", api.SecretRef(fmt.Sprintf("v%d#k", i)))()
	}
	require.Len(t, c.entries, maxUnheld+1)
	require.Len(t, c.stale, maxUnheld+1)
	require.Contains(t, c.entries, Variable{"default", "held"})
}
