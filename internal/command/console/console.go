// Package console prints what commands have to say, safely for a terminal.
package console

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"
)

// Colour is an ANSI colour code.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// colourCode matches what programs colour their output with. Spelled out, it would only be noise.
var colourCode = regexp.MustCompile("\x1b\\[[0-9;:]*m")

// Console writes a command's output: results to stdout, and errors and remarks
// to stderr. Its methods escape control characters, since much of what they
// print comes from the server or from users' code. It is safe for concurrent use.
type Console struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	mu             sync.Mutex // keeps lines whole
}

// New returns a console on these streams.
func New(stdin io.Reader, stdout, stderr io.Writer) *Console {
	return &Console{Stdin: stdin, Stdout: stdout, Stderr: stderr}
}

// IsTerminal reports whether a person is likely to read w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printf prints a line to stdout.
func (c *Console) Printf(format string, args ...any) { c.Colourf(Plain, format, args...) }

// Colourf prints a line to stdout, in colour if that is a terminal.
func (c *Console) Colourf(in Colour, format string, args ...any) {
	c.Line(c.Stdout, in, fmt.Sprintf(format, args...))
}

// Notef prints a line to stderr.
func (c *Console) Notef(format string, args ...any) {
	c.Line(c.Stderr, Plain, fmt.Sprintf(format, args...))
}

// Line prints a line to one of the console's streams, in colour if that is a terminal.
func (c *Console) Line(w io.Writer, in Colour, text string) {
	text = escapeControls(colourCode.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), ""), "\n\t")
	if in != Plain && IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		text = "\x1b[" + string(in) + "m" + text + "\x1b[0m"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = fmt.Fprintln(w, text) // There is nowhere to report a failure to print.
}

// Heading starts a titled section.
func (c *Console) Heading(title string) { c.Colourf(Bold, "\n%s", title) }

// Table prints aligned rows, the first of which holds the titles.
func (c *Console) Table(rows [][]string) { c.aligned(rows, "\t", 2) }

// Section prints a titled table.
func (c *Console) Section(title string, columns []string, rows [][]string) {
	c.Heading(title)
	if len(rows) == 0 {
		c.Printf("No %s", strings.ToLower(title))
		return
	}
	c.Table(append([][]string{columns}, rows...))
}

// Fields prints aligned "key = value" lines.
func (c *Console) Fields(rows [][]string) { c.aligned(rows, "\t= ", 1) }

func (c *Console) aligned(rows [][]string, separator string, padding int) {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, padding, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = escapeControls(cell, ""); cell == "" {
				cells[i] = "<none>"
			}
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, separator)) // A strings.Builder cannot fail.
	}
	_ = w.Flush()
	c.Printf("%s", strings.TrimSuffix(b.String(), "\n"))
}

// PrintJSON prints a value. The escapes of escapeControls are valid in JSON strings.
func (c *Console) PrintJSON(value any) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(c.Stdout, escapeControls(b.String(), "\n"))
	return err
}

// escapeControls spells out the characters that could drive a terminal, but for those in keep.
func escapeControls(text, keep string) string {
	var b strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
