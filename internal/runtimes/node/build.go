package node

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bivyfn/bivy/internal/runtimes"
)

func build(ctx context.Context, b *runtimes.Builder) error {
	if !b.Has("package.json") {
		b.Logf("No package.json: the source is used as it is")
		return nil
	}
	npm, err := b.Tool("npm", "Node.js with npm (https://nodejs.org/en/download, `apt install npm` or `brew install node`)")
	if err != nil {
		return err
	}
	b.UseCache("NPM_CONFIG_CACHE", "npm")
	verb := "install"
	var yarn yarnLock
	if lock := b.FirstOf("npm-shrinkwrap.json", "package-lock.json"); lock != "" {
		verb = "ci"
		if other := b.FirstOf(otherLocks...); other != "" {
			b.Logf("The versions come from %s, and not from %s", lock, other)
		}
	} else if yarn, err = readOtherLock(b); err != nil {
		return err
	}
	// The prefix keeps npm from adopting a workspace in a folder above.
	err = b.Run(ctx, "npm "+verb, npm, verb, "--prefix", b.Source,
		"--omit=dev", "--no-audit", "--no-fund", "--no-update-notifier", "--no-progress")
	if err == nil && yarn != nil {
		err = yarn.check(b.Source)
	}
	if err != nil {
		return err
	}
	return checkLinks(b)
}

// checkLinks refuses a file: dependency that the package does not hold.
// npm links to such a folder, and succeeds, even if it is not there.
func checkLinks(b *runtimes.Builder) error {
	return filepath.WalkDir(b.Source, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, b.Source+"/")
		if err != nil || entry.Type() != fs.ModeSymlink || !strings.Contains(name, "node_modules/") || strings.Contains(name, "/.bin/") {
			return err
		}
		if target, err := filepath.EvalSymlinks(path); err != nil || !strings.HasPrefix(target+"/", b.Source+"/") {
			return fmt.Errorf("%s is a local dependency that is not in the package: "+
				"put its folder, or its tarball from `npm pack`, inside the source folder", name)
		}
		return nil
	})
}
