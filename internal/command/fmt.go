package command

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bivyfn/bivy/jobspecs"
)

var fmtCommand = command{
	name:     "fmt",
	synopsis: "Rewrite specs in the standard layout",
	usage:    "[PATH...]",
	details:  "Prints the name of each file that it changes.\n\n" + pathDetails,
	example:  "bivy fmt -check ./shop",
	offline:  true,
	setup: func(f *flagSet) runFunc {
		check := f.Bool("check", false, "Change nothing, and exit 1 if a file would change.")
		return func(_ context.Context, x *execution) error {
			files, err := jobspecs.Files(x.args)
			if err != nil {
				return err
			}
			var failures []error
			untidy := false
			for _, file := range files {
				if changed, err := formatFile(file, !*check); err != nil {
					failures = append(failures, err)
				} else if changed {
					untidy = true
					x.Printf("%s", file)
				}
			}
			if len(failures) == 0 && untidy && *check {
				return exitCode(1)
			}
			return errors.Join(failures...)
		}
	},
}

func formatFile(name string, write bool) (changed bool, err error) {
	source, err := os.ReadFile(name)
	if err != nil {
		return false, err
	}
	formatted, err := jobspecs.Format(name, source)
	if err != nil || bytes.Equal(source, formatted) {
		return false, err
	}
	if !write {
		return true, nil
	}
	return true, replaceFile(name, func(w io.Writer) error {
		_, err := w.Write(formatted)
		return err
	})
}

// replaceFile writes a file whole or not at all. It keeps a link to it, and its mode.
func replaceFile(name string, fill func(io.Writer) error) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(name); err == nil {
		if !info.Mode().IsRegular() {
			return usagef("%s is not a regular file", name)
		}
		mode = info.Mode().Perm()
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
	}
	file, err := os.CreateTemp(filepath.Dir(name), ".bivy-*")
	if err != nil {
		return err
	}
	if err = errors.Join(fill(file), file.Chmod(mode), file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
