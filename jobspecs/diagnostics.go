package jobspecs

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"

	"github.com/bivyfn/bivy/internal/spelling"
)

const (
	maxShown = 200
	// snippetReach is how many bytes of a long line are shown on each side of a mistake.
	snippetReach = 120
)

// sources holds the text of each file by name.
type sources map[string][]byte

type mistake struct {
	// at has no file name for a mistake that is in no file.
	at      hcl.Range
	message string
}

// Diagnostics is every mistake found in a set of specs. Its text gives each
// one's file, line and source.
type Diagnostics struct {
	mistakes []mistake
	sources  sources
	inputs   map[string]bool
	cause    error
}

// Inputs is Project.Inputs for a Load that failed: the paths that it got as far as needing, found or not.
func (d *Diagnostics) Inputs() []string { return slices.Sorted(maps.Keys(d.inputs)) }

func (d *Diagnostics) Error() string {
	sorted := slices.SortedStableFunc(slices.Values(d.mistakes), func(a, b mistake) int {
		return cmp.Or(cmp.Compare(a.at.Filename, b.at.Filename), cmp.Compare(a.at.Start.Byte, b.at.Start.Byte))
	})
	sorted = slices.Compact(sorted)
	var parts []string
	for _, m := range sorted[:min(len(sorted), maxShown)] {
		if m.at.Filename == "" {
			parts = append(parts, m.message)
			continue
		}
		parts = append(parts, fmt.Sprintf("%s:%d: %s\n%s", m.at.Filename, m.at.Start.Line, m.message, d.snippet(m.at)))
	}
	if len(sorted) > maxShown {
		parts = append(parts, fmt.Sprintf("... and %d more mistakes.", len(sorted)-maxShown))
	}
	return strings.Join(parts, "\n\n")
}

// Unwrap returns the error that Project.Explain was given, if any.
func (d *Diagnostics) Unwrap() error { return d.cause }

// snippet shows the first line of a range, underlined.
func (d *Diagnostics) snippet(at hcl.Range) string {
	src := d.sources[at.Filename]
	start := min(at.Start.Byte, len(src))
	before := src[max(0, start-snippetReach):start]
	before = before[bytes.LastIndexByte(before, '\n')+1:]
	rest, _, _ := bytes.Cut(src[start:min(len(src), start+snippetReach)], []byte("\n"))
	marked := rest[:min(len(rest), max(0, at.End.Byte-start))]
	return fmt.Sprintf("%5d | %s%s\n      | %s%s", at.Start.Line, printable(string(before)), printable(string(rest)),
		strings.Repeat(" ", utf8.RuneCount(before)), strings.Repeat("^", max(1, utf8.RuneCount(marked))))
}

// printable keeps a file's control characters away from the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (d *Diagnostics) addf(at hcl.Range, format string, args ...any) {
	d.mistakes = append(d.mistakes, mistake{at, fmt.Sprintf(format, args...)})
}

// addHCL reports whether there was an error to add.
func (d *Diagnostics) addHCL(diags hcl.Diagnostics) bool {
	for _, diag := range diags {
		if diag.Severity != hcl.DiagError {
			continue
		}
		var at hcl.Range
		if diag.Subject != nil {
			at = *diag.Subject
		}
		d.addf(at, "%s: %s", diag.Summary, diag.Detail)
	}
	return diags.HasErrors()
}

func position(at hcl.Range) string { return fmt.Sprintf("%s:%d", at.Filename, at.Start.Line) }

// didYouMean returns a sentence, with a space before it, that offers the
// nearest of the choices; or nothing if none is near.
func didYouMean(given string, choices []string) string {
	nearest := spelling.Nearest(given, choices, min(3, len(given)/3+1))
	if nearest == "" || nearest == given {
		return ""
	}
	return fmt.Sprintf(" Did you mean %q?", nearest)
}
