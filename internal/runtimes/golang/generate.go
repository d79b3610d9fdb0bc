package golang

import (
	"embed"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// serverSource is copied into the user's module.
//
//go:embed server/*.go
var serverSource embed.FS

// mainTemplate takes the server's import path, a further import, and the table's rows.
const mainTemplate = `package main

import bivy_server %q
%s

func main() {
	bivy_server.Main(bivy_server.Symbols{
%s	})
}
`

// generate adds the server and a func main to the module in dir, and returns the package to build.
func generate(dir string, pkg listedPackage) (target string, err error) {
	target, qualifier, imports := ".", "", ""
	if pkg.Name != "main" {
		target, qualifier, imports = "./bivy_main", "function.", fmt.Sprintf("import function %q", pkg.ImportPath)
	}
	var rows strings.Builder
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err != nil {
			return "", err
		}
		functions, variables := candidates(file)
		for _, symbol := range functions {
			fmt.Fprintf(&rows, "\t\t%q: %s%s,\n", symbol, qualifier, symbol)
		}
		for _, symbol := range variables {
			fmt.Fprintf(&rows, "\t\t%q: &%s%s,\n", symbol, qualifier, symbol)
		}
		if pkg.Name == "main" && blankMain(file, text) {
			if err := os.WriteFile(path, text, 0o644); err != nil {
				return "", err
			}
		}
	}
	if rows.Len() == 0 {
		return "", errors.New("the package at the top of the source exports no handler, " +
			"such as func Handler(w http.ResponseWriter, r *http.Request)")
	}
	for _, name := range []string{"bivy_server", "bivy_main", "bivy_main.go", programName} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return "", fmt.Errorf("the build needs the name %s for a file of its own: rename yours", name)
		}
	}
	server, err := fs.Sub(serverSource, "server")
	if err != nil {
		return "", err
	}
	return target, errors.Join(
		os.CopyFS(filepath.Join(dir, "bivy_server"), server),
		os.MkdirAll(filepath.Join(dir, target), 0o755),
		os.WriteFile(filepath.Join(dir, target, "bivy_main.go"), fmt.Appendf(nil, mainTemplate, pkg.ImportPath+"/bivy_server", imports, &rows), 0o644),
	)
}

// candidates lists the exported names that may be handlers. The server
// checks their types, which spares the build a second type check.
func candidates(file *ast.File) (functions, variables []string) {
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			if d.Name.IsExported() && d.Recv == nil && d.Type.TypeParams == nil {
				functions = append(functions, d.Name.Name)
			}
		case *ast.GenDecl:
			if d.Tok != token.VAR {
				continue
			}
			for _, spec := range d.Specs {
				for _, name := range spec.(*ast.ValueSpec).Names {
					if name.IsExported() {
						variables = append(variables, name.Name)
					}
				}
			}
		}
	}
	return functions, variables
}

// blankMain renames func main to _ in text, so that its imports stay used and no position moves.
func blankMain(file *ast.File, text []byte) (found bool) {
	for _, declaration := range file.Decls {
		if d, ok := declaration.(*ast.FuncDecl); ok && d.Recv == nil && d.Name.Name == "main" {
			copy(text[d.Name.Pos()-file.FileStart:], "_   ")
			return true
		}
	}
	return false
}
