package python

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/internal/runtimes"
)

func build(ctx context.Context, b *runtimes.Builder) error {
	locks, err := readLocks(b)
	if err != nil {
		return err
	}
	if !b.Has("requirements.txt") {
		if len(locks) > 0 {
			return fmt.Errorf("the build installs only requirements.txt, and so cannot obey %s: %s", locks[0].file, locks[0].remedy())
		}
		b.Logf("No requirements.txt: the source is used as it is")
		return nil
	}
	python, err := b.Tool("python3", "Python 3.9 or later with pip (`apt install python3-pip` or `brew install python`)")
	if err != nil {
		return err
	}
	b.UseCache("PIP_CACHE_DIR", "pip")
	b.Env = append(b.Env, "PIP_REQUIRE_VIRTUALENV=false", "PIP_ROOT_USER_ACTION=ignore", "PYTHONUNBUFFERED=1")
	// Given the source as its target, pip would skip or replace whatever is in its way.
	installed := filepath.Join(b.Scratch, "installed")
	if err := os.Mkdir(installed, 0o755); err != nil {
		return err
	}
	// -P would keep a pip.py or random.py of the user's out of pip's way, but needs Python 3.11.
	const pip = "import runpy, sys; sys.path[:] = filter(None, sys.path); runpy.run_module('pip', run_name='__main__', alter_sys=True)"
	err = b.Run(ctx, "pip install -r requirements.txt", python, "-c", pip, "install", "-r", "requirements.txt", "--target", installed,
		"--no-user", "--no-input", "--no-compile", "--disable-pip-version-check", "--no-warn-conflicts", "--progress-bar", "off")
	if err != nil {
		if ctx.Err() == nil && b.Execute(ctx, io.Discard, python, "-c", "import importlib.util as u; exit(not u.find_spec('pip'))") != nil {
			return fmt.Errorf("%s has no pip: install it (`apt install python3-pip` or `python3 -m ensurepip`), "+
				"or set the environment's builder.image to one that has it", python)
		}
		return err
	}
	if err := checkLocks(locks, installed); err != nil {
		return err
	}
	// Archives keep no times, so bytecode must be checked by hash. A file that
	// does not compile matters only if it is imported, and fails then.
	_ = b.Execute(ctx, io.Discard, python, "-I", "-m", "compileall", "-qq", "--invalidation-mode", "checked-hash", "-s", installed, installed)
	return errors.Join(ctx.Err(), mergeInstalled(b, installed, "."))
}

// mergeInstalled moves what pip put in installed/folder to the same place in the source.
func mergeInstalled(b *runtimes.Builder, installed, folder string) error {
	entries, err := os.ReadDir(filepath.Join(installed, folder))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())
		from, to := filepath.Join(installed, name), filepath.Join(b.Source, name)
		if strings.HasPrefix(name, "__editable__") || strings.HasSuffix(name, ".egg-link") {
			return fmt.Errorf("an editable requirement (%s) would point outside the package: remove its -e in requirements.txt", name)
		}
		if other := competingFile(installed, name); other != "" && b.Has(other) {
			return clashError(other, name)
		}
		existing, err := os.Lstat(to)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = os.Rename(from, to)
		case err != nil:
		case existing.IsDir() && entry.IsDir():
			err = mergeInstalled(b, installed, name)
		case filepath.Ext(name) == ".pyc" || sameContents(from, to):
		case importable(name, entry):
			err = clashError(name, name)
		default:
			b.Logf("Warning: a dependency also has %s: yours is kept", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// competingFile returns the other file that an import of the installed name could mean, if any.
func competingFile(installed, name string) string {
	if module, ok := strings.CutSuffix(name, ".py"); ok {
		return filepath.Join(module, "__init__.py")
	}
	if info, err := os.Stat(filepath.Join(installed, name)); err == nil && info.IsDir() && !incidental(name) {
		return name + ".py"
	}
	return ""
}

func importable(name string, entry fs.DirEntry) bool {
	return !incidental(name) && (entry.IsDir() || filepath.Ext(name) == ".py" || filepath.Ext(name) == ".so")
}

// incidental reports whether name is in a folder that wheels carry but do not import.
func incidental(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{"bin", "doc", "docs", "examples", "test", "tests"}, top)
}

func clashError(users, dependencys string) error {
	return fmt.Errorf("the package's %s and a dependency's %s have the same import name: "+
		"rename yours or, if it is an old copy of the dependency, delete it or list it in .bivyignore", users, dependencys)
}

func sameContents(a, b string) bool {
	first, err := os.ReadFile(a)
	if err != nil {
		return false
	}
	second, err := os.ReadFile(b)
	return err == nil && bytes.Equal(first, second)
}
