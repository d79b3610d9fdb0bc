package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestEscapedValuesAreHiddenEvenIfEveryPartIsShort(t *testing.T) {
	r := New("a\"b'c\\d<é😀\ne\n")
	for printer, text := range map[string]string{
		"Python's repr":  `a"b\'c\\d<é😀\ne`,
		"Python's json":  `a\"b'c\\d<\u00e9\ud83d\ude00\ne`,
		"JSON.stringify": `a\"b'c\\d<é😀\ne`,
		"Go's json":      `a\"b'c\\d\u003cé😀\ne`,
	} {
		require.Equal(t, "([redacted])", r.Text("("+text+")"), printer)
	}
}

func TestLongPartsAreHiddenButNotIndentation(t *testing.T) {
	r := New("{\n        \"first-part\u00e9second-part\"\n}", " ")
	require.Equal(t, `        { b'[redacted]\xc3\xa9[redacted]' }`, r.Text(`        { b'first-part\xc3\xa9second-part' }`))
}

func TestAStreamHoldsLittleAndEqualsTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := New(rapid.SliceOfN(rapid.StringMatching(`[xy]{1,4}`), 1, 3).Draw(t, "values")...)
		pieces := rapid.SliceOf(rapid.StringMatching(`[xyz]{0,5}`)).Draw(t, "pieces")
		s, got := Stream{Redactor: r}, ""
		for _, piece := range pieces {
			got += s.Next(piece)
			require.Less(t, len(s.held), 4)
		}
		require.Equal(t, r.Text(strings.Join(pieces, "")), got+s.End())
	})
}

func TestAValueIsHiddenInURLsAndBase64(t *testing.T) {
	r := New("p@ss w/rd!?>", "postgres://shop:sword%2Ffish@db/shop")
	for by, printed := range map[string]string{
		"Python's urlencode":              "p%40ss+w%2Frd%21%3F%3E",
		"Python's quote":                  "p%40ss%20w/rd%21%3F%3E",
		"JavaScript's encodeURIComponent": "p%40ss%20w%2Frd!%3F%3E",
		"base64":                          "cEBzcyB3L3JkIT8+",
		"base64 for URLs":                 "cEBzcyB3L3JkIT8-",
		"a client that parsed the URL":    "sword/fish",
	} {
		require.Equal(t, "key=[redacted]&a", r.Text("key="+printed+"&a"), by)
	}
}
