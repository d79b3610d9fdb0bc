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
