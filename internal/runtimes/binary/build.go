package binary

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/bivyfn/bivy/internal/runtimes"
)

// build runs build.sh, which may make DEPLOY_PKG itself.
func build(ctx context.Context, b *runtimes.Builder) error {
	if !b.Has("build.sh") {
		b.Logf("No build.sh: the source is used as it is")
		return nil
	}
	script, err := os.ReadFile(filepath.Join(b.Source, "build.sh"))
	if err != nil {
		return err
	}
	// Naming the interpreter spares the script a run bit.
	command := []string{"/bin/sh"}
	first, _, _ := strings.Cut(string(script), "\n")
	if line, ok := strings.CutPrefix(first, "#!"); ok && strings.TrimSpace(line) != "" {
		command = strings.Fields(line)
	}
	return b.Run(ctx, "build.sh", command[0], append(command[1:], "./build.sh")...)
}
