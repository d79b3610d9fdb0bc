// Package registry finds a language's runtime by name. It stands apart from package runtimes, which every runtime imports.
package registry

import (
	"context"
	"fmt"
	"maps"

	"github.com/bivyfn/bivy/internal/runtimes"
	"github.com/bivyfn/bivy/internal/runtimes/binary"
	"github.com/bivyfn/bivy/internal/runtimes/custom"
	"github.com/bivyfn/bivy/internal/runtimes/golang"
	"github.com/bivyfn/bivy/internal/runtimes/node"
	"github.com/bivyfn/bivy/internal/runtimes/python"
)

// byLanguage has a line for each of api.Languages, and one for environments that name none.
var byLanguage = map[string]runtimes.Runtime{
	"":       custom.Runtime,
	"binary": binary.Runtime,
	"go":     golang.Runtime,
	"node":   node.Runtime,
	"python": python.Runtime,
}

// Lookup returns a language's runtime, or the custom runtime for "".
func Lookup(language string) (runtimes.Runtime, error) {
	r, ok := byLanguage[language]
	if !ok {
		return r, fmt.Errorf("no runtime for the language %q", language)
	}
	return r, nil
}

// Build runs a language's default build.
func Build(ctx context.Context, language string, config runtimes.BuildConfig) error {
	r, err := Lookup(language)
	if err != nil || language == "" {
		return fmt.Errorf("there is no default build for the language %q: set build_command or the environment's builder.command", language)
	}
	return runtimes.Build(ctx, r, config)
}

// UserCaches returns the variables that point builds at the caches of the user's own tools.
func UserCaches(ctx context.Context) map[string]string {
	caches := map[string]string{}
	for _, r := range byLanguage {
		if r.UserCaches != nil {
			maps.Copy(caches, r.UserCaches(ctx))
		}
	}
	return caches
}
