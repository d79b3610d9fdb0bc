package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/internal/snapshot"
)

func snapshotCommands() []command {
	verbs := []command{
		{
			name:     "snapshot save",
			synopsis: "Save all objects and archives to a file",
			usage:    "FILE",
			details: "Covers every namespace. FILE is replaced only once the snapshot has been checked, and only you can read it. " +
				"It holds code and plain environment variables, but no value of a secret. With ACLs, this needs a management token.",
			example: "bivy snapshot save bivy.snap",
			setup:   snapshotVerb("Saved", saveSnapshot),
		},
		{
			name:     "snapshot restore",
			synopsis: "Fill an empty cluster from a file",
			usage:    "FILE",
			details: "The cluster must have no objects, and Nomad must have the snapshot's namespaces. The objects appear all at once " +
				"or not at all, so a restore that was interrupted can be run again. With ACLs, this needs a management token.",
			example: "bivy snapshot restore bivy.snap",
			setup:   snapshotVerb("Restored", restoreSnapshot),
		},
	}
	return append([]command{group("snapshot", "Save and restore objects and archives", verbs)}, verbs...)
}

func snapshotVerb(done string, work func(context.Context, *api.Client, string) (*api.SnapshotSummary, error)) func(*flagSet) runFunc {
	return func(f *flagSet) runFunc {
		asJSON := f.json()
		return func(ctx context.Context, x *execution) error {
			summary, err := work(ctx, x.client, x.args[0])
			if err != nil {
				return err
			}
			if *asJSON {
				return x.PrintJSON(summary)
			}
			x.Colourf(console.Green, "%s %s", done, describeSnapshot(summary))
			for _, warning := range summary.Warnings {
				x.Notef("Warning: %s", warning)
			}
			return nil
		}
	}
}

func describeSnapshot(summary *api.SnapshotSummary) string {
	var parts []string
	add := func(n int, one, many string) {
		if n == 1 {
			parts = append(parts, "1 "+one)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %s", n, many))
		}
	}
	for _, kind := range api.Kinds() {
		add(summary.Objects[kind], string(kind), kind.Plural())
	}
	if add(summary.Archives, "archive", "archives"); len(parts) == 0 {
		return "a snapshot with no objects"
	}
	return strings.Join(parts, ", ")
}

func saveSnapshot(ctx context.Context, client *api.Client, path string) (*api.SnapshotSummary, error) {
	// Renaming would replace a device or a link, not write to it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".bivy-snapshot-")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is gone after the rename
	summary, err := downloadSnapshot(ctx, client, file)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return nil, err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = errors.Join(dir.Sync(), dir.Close()) // not every system can sync a folder
	}
	return summary, nil
}

// downloadSnapshot checks the file as it reads back from disk.
func downloadSnapshot(ctx context.Context, client *api.Client, file *os.File) (*api.SnapshotSummary, error) {
	stream, err := client.SaveSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	size, err := io.Copy(file, stream)
	if _, local := errors.AsType[*os.PathError](err); err != nil && !local && ctx.Err() == nil {
		return nil, fmt.Errorf("the server broke off the snapshot, and its log may say why: %w", err)
	}
	if err == nil {
		err = file.Sync()
	}
	if err != nil {
		return nil, err
	}
	saved, err := snapshot.NewReader(io.NewSectionReader(file, 0, size))
	if err != nil {
		return nil, err
	}
	return saved.Summary(), saved.Finish(ctx, func(ctx context.Context, _ string, _ io.Reader) error { return ctx.Err() })
}

func restoreSnapshot(ctx context.Context, client *api.Client, path string) (*api.SnapshotSummary, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a snapshot", path)
	}
	return client.RestoreSnapshot(ctx, file)
}
