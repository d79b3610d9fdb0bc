package runtimes

import (
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// nodeRecentOutput is how much of a stream is kept to explain a death during a load.
const nodeRecentOutput = 8 << 10

// nodeOutput is a stream of a process that starts before its function is known.
type nodeOutput struct {
	mu   sync.Mutex
	to   io.Writer
	tail []byte
}

func (o *nodeOutput) direct(to io.Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.to = to
}

func (o *nodeOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	o.tail = append(o.tail, p...)
	o.tail = o.tail[max(0, len(o.tail)-nodeRecentOutput):]
	to := o.to
	o.mu.Unlock()
	if to == nil {
		return len(p), nil
	}
	return to.Write(p)
}

func (o *nodeOutput) recent() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.tail)
}

// nodeTidyError leaves what concerns the author of the package at path: it drops
// the frames of Node and of the runtime, and makes paths relative.
func nodeTidyError(text, path, runtimeDir string) string {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		path = filepath.Dir(path)
	}
	root := url.URL{Scheme: "file", Path: path + "/"}
	text = strings.NewReplacer(root.String(), "", "file://"+root.Path, "", root.Path, "").Replace(text)
	var kept strings.Builder
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		listed := strings.HasPrefix(trimmed, "at ") || strings.HasPrefix(trimmed, "- ")
		internal := strings.Contains(line, "node:") || strings.Contains(line, runtimeDir+"/")
		if listed && internal {
			continue
		}
		kept.WriteString(line)
	}
	return strings.TrimSpace(kept.String())
}
