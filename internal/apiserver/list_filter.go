package apiserver

import (
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
)

var buildStates = []api.BuildState{api.BuildNone, api.BuildPending, api.BuildRunning, api.BuildSucceeded, api.BuildFailed}

// listFilter returns the test that a list's parameters set for each object.
func (r *request) listFilter(kind api.Kind) (func(api.Object) bool, error) {
	prefix, search, project := r.query("prefix"), strings.ToLower(r.query("search")), r.query("project")
	var builds []api.BuildState
	for _, state := range r.URL.Query()["build"] {
		if kind != api.KindPackage {
			return nil, api.Errorf(api.ErrorInvalidArgument, "build: only packages have builds")
		}
		if !slices.Contains(buildStates, api.BuildState(state)) {
			return nil, api.Errorf(api.ErrorInvalidArgument, "build: %.40q is not one of %v", state, buildStates)
		}
		if !slices.Contains(builds, api.BuildState(state)) {
			builds = append(builds, api.BuildState(state))
		}
	}
	return func(o api.Object) bool {
		if p, ok := o.(*api.Package); ok && builds != nil && !slices.Contains(builds, p.Status.Build) {
			return false
		}
		m := o.Meta()
		return strings.HasPrefix(m.Name, prefix) && (project == "" || m.Project == project) &&
			(search == "" || strings.Contains(strings.ToLower(m.Name), search))
	}, nil
}
