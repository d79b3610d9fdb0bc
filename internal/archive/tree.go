// Package archive packs, unpacks, fetches and stores the archives that hold
// users' code. Everything streams.
package archive

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/bivyfn/bivy/api"
)

const (
	maxEntries  = 200_000
	maxExpanded = 4 << 30
	maxPath     = 1024
	maxName     = 255
	// maxNames bounds the memory that one archive's names and link targets take.
	maxNames = 32 << 20
	maxHops  = 40
)

type kind int

const (
	kindFolder kind = iota + 1
	kindFile
	kindSymlink
	kindHardLink
	kindSpecial
)

// tree is the shape of an archive, by clean relative paths. It holds the rules
// that packing and unpacking share.
type tree struct {
	kinds    map[string]kind
	symlinks map[string]string
	entries  int
	size     int64
	names    int
}

func newTree() *tree { return &tree{kinds: map[string]kind{}, symlinks: map[string]string{}} }

func invalid(format string, args ...any) error {
	return api.Errorf(api.ErrorInvalidArgument, format, args...)
}

func errTooManyEntries() error {
	return api.Errorf(api.ErrorSizeLimitExceeded, "the archive has more than %d entries, or over %s of names", maxEntries, humanize.IBytes(maxNames))
}

func errExpandsTooFar() error {
	return api.Errorf(api.ErrorSizeLimitExceeded, "the archive expands to more than %s", humanize.IBytes(maxExpanded))
}

func errTooLarge() error {
	return api.Errorf(api.ErrorSizeLimitExceeded, "the archive is larger than %s", humanize.IBytes(api.MaxArchiveSize))
}

// count charges an entry against the limits, whether or not it is kept.
func (t *tree) count(size int64) error {
	if t.entries++; t.entries > maxEntries {
		return errTooManyEntries()
	}
	if size < 0 || size > maxExpanded-t.size {
		return errExpandsTooFar()
	}
	t.size += size
	return nil
}

// add records an entry and the folders above it. It returns the folders that
// are new, outermost first.
func (t *tree) add(name string, k kind, target string) ([]string, error) {
	if old := t.kinds[name]; old != 0 && (old == kindFolder) != (k == kindFolder) {
		return nil, invalid("%.200q is in the archive both as a file and as a folder", name)
	}
	folder := name
	if k != kindFolder {
		folder = path.Dir(name)
	}
	var fresh []string
	for ; folder != "." && t.kinds[folder] != kindFolder; folder = path.Dir(folder) {
		if t.kinds[folder] != 0 {
			return nil, invalid("%.200q is below %.200q, which is a link or a file, not a folder", name, folder)
		}
		t.kinds[folder] = kindFolder
		fresh = append(fresh, folder)
	}
	t.kinds[name] = k
	delete(t.symlinks, name)
	if k == kindSymlink {
		t.symlinks[name] = target
	}
	if t.names += len(name) + len(target); t.names > maxNames || len(t.kinds) > maxEntries {
		return nil, errTooManyEntries()
	}
	slices.Reverse(fresh)
	return fresh, nil
}

// cleanName turns an entry's name into a path below the root, or ".".
func cleanName(raw string) (string, error) {
	name := path.Clean(raw)
	switch {
	case path.IsAbs(name), name == "..", strings.HasPrefix(name, "../"), len(name) > 2 && name[1:3] == ":/":
		return "", invalid("the entry %.200q is outside the archive's root", raw)
	case strings.ContainsRune(name, 0):
		return "", invalid("the entry %.200q has a zero byte in its name", raw)
	case len(name) > maxPath:
		return "", invalid("the path of %.200q is longer than %d bytes", raw, maxPath)
	}
	for part := range strings.SplitSeq(name, "/") {
		if len(part) > maxName {
			return "", invalid("a name in %.200q is longer than %d bytes", raw, maxName)
		}
	}
	return name, nil
}

// wrapper returns the folder that holds every other entry, or "".
func (t *tree) wrapper() string {
	var only string
	for name, k := range t.kinds {
		if strings.Contains(name, "/") {
			continue
		}
		if only != "" || k != kindFolder {
			return ""
		}
		only = name
	}
	return only
}

// checkSymlinks refuses a link that leads above root, which is a top folder or "".
func (t *tree) checkSymlinks(root string) error {
	floor := 0
	if root != "" {
		floor = 1
	}
	for _, name := range slices.Sorted(maps.Keys(t.symlinks)) {
		if problem := t.follow(name, floor); problem != "" {
			return invalid("the symbolic link %.200q, to %.200q, %s", name, t.symlinks[name], problem)
		}
	}
	return nil
}

// follow resolves a link as the kernel would, since ".." after another link
// cannot be judged from the text.
func (t *tree) follow(name string, floor int) (problem string) {
	const escapes = "leads outside the package"
	var at []string
	rest := strings.Split(name, "/")
	for hops := 0; len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		switch part {
		case "", ".":
			continue
		case "..":
			if len(at) <= floor {
				return escapes
			}
			at = at[:len(at)-1]
			continue
		}
		target, isLink := t.symlinks[strings.Join(append(at, part), "/")]
		switch {
		case !isLink:
			at = append(at, part)
		case target == "" || len(target) > maxPath || strings.ContainsRune(target, 0):
			return "has a malformed target"
		case path.IsAbs(target):
			return escapes
		case hops == maxHops:
			return "leads round in a loop"
		default:
			hops++
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	return ""
}
