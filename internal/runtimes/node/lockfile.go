package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/internal/runtimes"
)

// otherLocks are the lock files of package managers other than npm.
var otherLocks = []string{"pnpm-lock.yaml", "bun.lock", "bun.lockb", "deno.lock", "yarn.lock"}

var (
	yarnName  = regexp.MustCompile(`(?:^|, )"?(@?[^@\s"]+)@`)
	yarnEntry = regexp.MustCompile(`(?m)^([^#\s].*):\r?\n(?: .*\n)*?  version "(.+)"`)
)

// yarnLock holds each package's versions in a lock file of Yarn 1. npm takes its versions
// from such a file, but installs the newest, and says nothing, where the file is out of date.
type yarnLock map[string][]string

// readOtherLock fails for a lock file that npm would ignore. Without a yarn.lock, the result is nil.
func readOtherLock(b *runtimes.Builder) (yarnLock, error) {
	name := b.FirstOf(otherLocks...)
	if name == "" || !hasDependencies(b) {
		return nil, nil
	}
	text, err := runtimes.ReadText(filepath.Join(b.Source, name))
	if err != nil {
		return nil, err
	}
	if name != "yarn.lock" || !bytes.Contains(text, []byte("# yarn lockfile v1")) {
		return nil, fmt.Errorf("the build uses npm, which cannot obey %[1]s: add a package-lock.json (`npm install --package-lock-only`), "+
			"or set a build_command that runs your package manager, or list %[1]s in .bivyignore to take the newest versions", name)
	}
	lock := yarnLock{}
	for _, entry := range yarnEntry.FindAllStringSubmatch(string(text), -1) {
		// A package shares its entry with its aliases.
		for _, name := range yarnName.FindAllStringSubmatch(entry[1], -1) {
			lock[name[1]] = append(lock[name[1]], entry[2])
		}
	}
	return lock, nil
}

// check fails if npm has installed in source a version that is not locked.
func (l yarnLock) check(source string) error {
	var installed struct {
		Packages map[string]struct {
			Version              string
			Link, Peer, InBundle bool
		}
	}
	text, err := runtimes.ReadText(filepath.Join(source, "node_modules", ".package-lock.json"))
	if err == nil {
		err = json.Unmarshal(text, &installed)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("checking what npm installed against yarn.lock: %w", err)
	}
	for _, path := range slices.Sorted(maps.Keys(installed.Packages)) {
		p, folders := installed.Packages[path], strings.Split(path, "node_modules/")
		name := folders[len(folders)-1]
		// Yarn locks neither local nor bundled packages, and leaves out peers.
		if len(folders) == 1 || p.Link || p.InBundle || p.Peer && l[name] == nil {
			continue
		}
		if !slices.Contains(l[name], p.Version) {
			return fmt.Errorf("npm installs %s %s, which is not in yarn.lock: run `yarn install` to update that, "+
				"or add a package-lock.json (`npm install --package-lock-only`)", name, p.Version)
		}
	}
	return nil
}

// hasDependencies reports whether npm may have something to install.
func hasDependencies(b *runtimes.Builder) bool {
	var manifest struct {
		Dependencies, OptionalDependencies, PeerDependencies map[string]string
		Workspaces                                           any
	}
	text, err := runtimes.ReadText(filepath.Join(b.Source, "package.json"))
	return err != nil || json.Unmarshal(text, &manifest) != nil || manifest.Workspaces != nil ||
		len(manifest.Dependencies)+len(manifest.OptionalDependencies)+len(manifest.PeerDependencies) > 0
}
