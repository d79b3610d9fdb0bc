package jobspecs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"golang.org/x/text/encoding/unicode"
)

const (
	specSuffix  = ".bivy.hcl"
	maxFileSize = 8 << 20
	// The parser recurses, and a stack overflow cannot be recovered from.
	maxNesting = 100
)

// Files lists the spec files that paths stand for, each once. A file stands for
// itself, and a folder for the *.bivy.hcl directly in it. No path means ".".
func Files(paths []string) ([]string, error) {
	if len(paths) == 0 {
		paths = []string{"."}
	}
	var files []string
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := filesAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range found {
			if id := realPath(file); !seen[id] {
				seen[id] = true
				files = append(files, file)
			}
		}
	}
	return files, nil
}

func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read specs: %w", err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read specs: %w", err)
	}
	var files []string
	for _, entry := range entries {
		// Editors and archivers leave hidden companions, such as .#a.bivy.hcl.
		if name := entry.Name(); strings.HasSuffix(name, specSuffix) && name[0] != '.' && !entry.IsDir() {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the folder %s holds no *%s file (subfolders are not searched)", absolute(path), specSuffix)
	}
	return files, nil
}

// Format returns a spec in canonical form, as UTF-8 with LF line ends. A spec
// with a syntax error gives *Diagnostics.
func Format(filename string, src []byte) ([]byte, error) {
	report := &Diagnostics{sources: sources{}}
	if report.parse(filename, src) == nil {
		return nil, report
	}
	return hclwrite.Format(report.sources[filename]), nil
}

// parse returns nil after reporting syntax errors.
func (d *Diagnostics) parse(filename string, raw []byte) *hclsyntax.Body {
	src, err := cleanText(raw)
	if err != nil {
		d.addf(hcl.Range{}, "%s %v", filename, err)
		return nil
	}
	d.sources[filename] = src
	if at := tooDeep(filename, src); at != nil {
		d.addf(*at, "Nested more than %d levels deep.", maxNesting)
		return nil
	}
	file, diags := hclsyntax.ParseConfig(src, filename, hcl.InitialPos)
	if d.addHCL(diags) {
		return nil
	}
	return file.Body.(*hclsyntax.Body)
}

func tooDeep(filename string, src []byte) *hcl.Range {
	tokens, _ := hclsyntax.LexConfig(src, filename, hcl.InitialPos) // the parser reports these
	depth, signs := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(0, depth-1)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus:
			signs++
		default:
			signs = 0
		}
		if depth+signs > maxNesting {
			return &token.Range
		}
	}
	return nil
}

// cleanText undoes the ways in which editors save one text differently.
func cleanText(src []byte) ([]byte, error) {
	if len(src) > maxFileSize {
		return nil, fmt.Errorf("is larger than %d MiB", maxFileSize>>20)
	}
	if bytes.HasPrefix(src, []byte("\xff\xfe")) || bytes.HasPrefix(src, []byte("\xfe\xff")) {
		var err error
		if src, err = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(src); err != nil {
			return nil, fmt.Errorf("is not valid UTF-16: %w", err)
		}
	}
	if bytes.IndexByte(src, 0) >= 0 {
		return nil, fmt.Errorf("holds NUL bytes, so it is binary or UTF-16: save it as UTF-8")
	}
	src = bytes.TrimPrefix(src, []byte("\xef\xbb\xbf"))
	src = bytes.ReplaceAll(src, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(src, []byte("\r"), []byte("\n")), nil
}

// readFile reads enough of a file for cleanText to tell whether it is too large.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// beside resolves a path that is written in a spec file.
func beside(spec, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(spec), path)
	}
	return absolute(path)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func realPath(path string) string {
	path = absolute(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
