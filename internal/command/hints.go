package command

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/jobspecs"
)

// warnOfStoredFailures names code that is stored as the specs have it, and so is no change, but does not run.
func (x *execution) warnOfStoredFailures(ctx context.Context, project *jobspecs.Project, set changeset) error {
	current, err := readCurrent(ctx, x.client, project.Objects)
	if err != nil {
		return err
	}
	changing := map[api.Key]bool{}
	for _, s := range set.steps() {
		changing[s.key()] = true
		delete(current, s.key())
	}
	for _, o := range project.Objects {
		switch o := current[api.KeyOf(o)].(type) {
		case *api.Package:
			if o.Status.Build == api.BuildFailed {
				x.colourf(yellow, "The last build of %s failed. See `bivy package logs %s`.", api.KeyOf(o), o.Metadata.Name)
			}
		case *api.Function:
			pkg := api.Key{Kind: api.KindPackage, Namespace: o.Metadata.Namespace, Name: o.Spec.Package}
			if v := o.Status.Newest(); v != nil && v.State == api.VersionFailed && !changing[pkg] {
				x.colourf(yellow, "Version %d of %s is stored, but failed to load. See `bivy status %s`.", v.Number, api.KeyOf(o), o.Metadata.Name)
			}
		}
	}
	return nil
}

var (
	missingModule = regexp.MustCompile(`Cannot find (module|package)|No module named`)
	requirement   = regexp.MustCompile(`(?m)^\s*[^#\s]`)
)

// suggestSource explains a failed import by dependencies that were listed for `code`, which is never built.
func suggestSource(project *jobspecs.Project, failure error) error {
	if !missingModule.MatchString(failure.Error()) {
		return failure
	}
	paths := map[*api.Archive]string{}
	for _, local := range project.Local {
		paths[local.Archive] = local.Path
	}
	for _, o := range project.Objects {
		if p, ok := o.(*api.Package); ok && paths[p.Spec.Deployment] != "" {
			if list := dependencyList(paths[p.Spec.Deployment]); list != "" {
				failure = fmt.Errorf("%w\nNothing installs what %s lists, because %s is given as `code`. Give the folder as `source` to have it built", failure, list, api.KeyOf(p))
			}
		}
	}
	return failure
}

// dependencyList finds the file that names dependencies, in a folder of code or beside a file of it.
func dependencyList(code string) string {
	if info, err := os.Stat(code); err == nil && !info.IsDir() {
		code = filepath.Dir(code)
	}
	var manifest struct{ Dependencies map[string]any }
	file := filepath.Join(code, "package.json")
	if text, err := os.ReadFile(file); err == nil && json.Unmarshal(text, &manifest) == nil && len(manifest.Dependencies) > 0 {
		return file
	}
	file = filepath.Join(code, "requirements.txt")
	if text, err := os.ReadFile(file); err == nil && requirement.Match(text) {
		return file
	}
	return ""
}
