package console

import (
	"bufio"
	"cmp"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// CopyEscaped streams text to a terminal, and ends it with a new line.
func CopyEscaped(terminal io.Writer, body io.Reader) error {
	in, out := bufio.NewReader(body), bufio.NewWriter(terminal)
	for last := '\n'; ; {
		r, _, err := in.ReadRune()
		if err != nil {
			if last != '\n' {
				_ = out.WriteByte('\n') // Flush reports a failed write.
			}
			if err == io.EOF {
				err = nil
			}
			return cmp.Or(out.Flush(), err)
		}
		if last = r; r != '\r' {
			_, _ = out.WriteString(escapeControls(string(r), "\n\t"))
		}
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}

// ProgressBar shows on a terminal how much of size has been written to meter.
func (c *Console) ProgressBar(size int64) (meter io.Writer, done func()) {
	if !IsTerminal(c.Stderr) {
		return io.Discard, func() {}
	}
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(c.Stderr),
		progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish())
	return bar, func() { _ = bar.Finish() }
}
