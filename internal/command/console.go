package command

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

	"github.com/bivyfn/bivy/api"
)

// colour is an ANSI colour code.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// colourCode matches what programs colour their output with. Spelled out, it would only be noise.
var colourCode = regexp.MustCompile("\x1b\\[[0-9;:]*m")

// console writes a command's output: results to stdout, and errors and remarks
// to stderr. Its methods escape control characters, since much of what they
// print comes from the server or from users' code. It is safe for concurrent use.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	mu             sync.Mutex // keeps lines whole
}

func newConsole(stdin io.Reader, stdout, stderr io.Writer) *console {
	return &console{stdin: stdin, stdout: stdout, stderr: stderr}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printf prints a line to stdout.
func (c *console) printf(format string, args ...any) { c.colourf(plain, format, args...) }

// colourf prints a line to stdout, in colour if that is a terminal.
func (c *console) colourf(in colour, format string, args ...any) {
	c.line(c.stdout, in, fmt.Sprintf(format, args...))
}

// notef prints a line to stderr.
func (c *console) notef(format string, args ...any) {
	c.line(c.stderr, plain, fmt.Sprintf(format, args...))
}

// failure reports an error.
func (c *console) failure(err error) {
	c.line(c.stderr, red, describe(err))
	if api.AsError(err).Unanswered() {
		c.notef("Start Bivy on this machine with `bivy dev`, or name another with -address or BIVY_ADDR.")
	}
}

func (c *console) line(w io.Writer, in colour, text string) {
	text = escapeControls(colourCode.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), ""), "\n\t")
	if in != plain && isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		text = "\x1b[" + string(in) + "m" + text + "\x1b[0m"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = fmt.Fprintln(w, text) // There is nowhere to report a failure to print.
}

// heading starts a titled section.
func (c *console) heading(title string) { c.colourf(bold, "\n%s", title) }

// table prints aligned rows, the first of which holds the titles.
func (c *console) table(rows [][]string) { c.aligned(rows, "\t", 2) }

// section prints a titled table.
func (c *console) section(title string, columns []string, rows [][]string) {
	c.heading(title)
	if len(rows) == 0 {
		c.printf("No %s", strings.ToLower(title))
		return
	}
	c.table(append([][]string{columns}, rows...))
}

// fields prints aligned "key = value" lines.
func (c *console) fields(rows [][]string) { c.aligned(rows, "\t= ", 1) }

func (c *console) aligned(rows [][]string, separator string, padding int) {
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
	c.printf("%s", strings.TrimSuffix(b.String(), "\n"))
}

// printJSON prints a value. The escapes of escapeControls are valid in JSON strings.
func (c *console) printJSON(value any) error {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(c.stdout, escapeControls(b.String(), "\n"))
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
