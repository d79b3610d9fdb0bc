package runtimes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// golangPackage is what `go list` says of the package at the top of the source.
type golangPackage struct {
	Name, ImportPath  string
	GoFiles, CgoFiles []string
	Error             *struct{ Err string }
}

// golang compiles the source and golang/server.go into one program.
func (b *build) golang(ctx context.Context) error {
	tool, err := b.tool("go", "Go 1.21 or later (https://go.dev/dl or `brew install go`)")
	if err != nil {
		return err
	}
	if err := b.prepareGoModule(ctx, tool); err != nil {
		return err
	}
	pkg, err := b.listGoPackage(ctx, tool)
	if err != nil {
		return err
	}
	target, err := golangGenerate(b.Source, pkg)
	if err != nil {
		return err
	}
	// Without -trimpath the folder is part of each cache key, and every build has a new folder.
	return b.run(ctx, "go build", tool, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w",
		"-o", filepath.Join(b.Deploy, golangProgram), target)
}

func (b *build) prepareGoModule(ctx context.Context, tool string) error {
	b.useCache("GOCACHE", "go-build")
	b.useCache("GOMODCACHE", "go-mod")
	if b.getenv("CGO_ENABLED") == "" {
		b.Env = append(b.Env, "CGO_ENABLED=0")
	}
	// -modcacherw lets the cache be deleted, and -mod=mod fills in a missing go.sum.
	flags, workspace := "-modcacherw", "off"
	if b.has("go.work") {
		workspace = filepath.Join(b.Source, "go.work")
	} else if b.has("vendor/modules.txt") {
		flags += " -mod=vendor"
	} else {
		flags += " -mod=mod"
	}
	b.Env = append(b.Env, "GOFLAGS="+b.getenv("GOFLAGS")+" "+flags, "GOWORK="+workspace, "GO111MODULE=on")

	// A file that came as a literal or from a URL has lost its name.
	if entries, _ := os.ReadDir(b.Source); len(entries) == 1 && entries[0].Name() == "function" && !entries[0].IsDir() {
		if err := os.Rename(filepath.Join(b.Source, "function"), filepath.Join(b.Source, "function.go")); err != nil {
			return err
		}
	}
	if b.has("go.mod") {
		return nil
	}
	// This path puts a file's own name in stack traces, as function/handler.go.
	if err := os.WriteFile(filepath.Join(b.Source, "go.mod"), []byte("module function\n"), 0o644); err != nil {
		return err
	}
	// With -e, a mistake in the code is left for the compiler to explain.
	return b.run(ctx, "go mod tidy", tool, "mod", "tidy", "-e")
}

func (b *build) listGoPackage(ctx context.Context, tool string) (pkg golangPackage, err error) {
	var listing bytes.Buffer
	if err := b.execute(ctx, &listing, tool, "list", "-e", "-find", "-buildvcs=false", "-json", "."); err != nil {
		return pkg, fmt.Errorf("go list: %w", err)
	}
	if err := json.Unmarshal(listing.Bytes(), &pkg); err != nil {
		return pkg, fmt.Errorf("reading the output of go list: %w", err)
	}
	if len(pkg.GoFiles)+len(pkg.CgoFiles) > 0 {
		return pkg, nil
	}
	message := "the handlers must be in a Go package at the top of the source"
	if pkg.Error != nil {
		message += ": " + strings.ReplaceAll(pkg.Error.Err, b.Source, ".")
	}
	return pkg, errors.New(message)
}
