package deploy

import (
	"context"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/command/console"
	"github.com/bivyfn/bivy/jobspecs"
)

// checkPruning refuses where the specs may be only a part of what their folders applied.
func checkPruning(project *jobspecs.Project, options Options) error {
	switch {
	case !options.Prune || options.Dev:
	case len(project.Omitted) > 0:
		return api.Errorf(api.ErrorInvalidArgument, "-prune would delete the objects of the specs that were left out: %s. "+
			"Give the whole folder, or drop -prune", strings.Join(project.Omitted, ", "))
	case !project.Named:
		return api.Errorf(api.ErrorInvalidArgument, "-prune needs a named project, so that it cannot delete what another "+
			`repository applied from this path. Add project { name = "NAME" } to a spec, or give -project`)
	}
	return nil
}

// chooseDeletions lists what was applied from the given folders and is not in the specs. It names what it leaves.
func (d *Deployer) chooseDeletions(ctx context.Context, project *jobspecs.Project, options Options) (unwanted []api.Object, err error) {
	if !options.Prune {
		return nil, nil
	}
	leftovers, err := listLeftovers(ctx, d.client, project)
	if err != nil {
		return nil, err
	}
	for _, o := range leftovers {
		reason := reasonToKeep(o.Meta(), project, options.Dev)
		p, isPackage := o.(*api.Package)
		switch {
		case options.only != nil && !options.only[api.KeyOf(o)]:
		case reason == "":
			unwanted = append(unwanted, o)
		case !options.Dev && (!isPackage || !p.Spec.Private):
			d.Notef("Keeping %s: %s. To delete it: bivy %s delete %s", api.KeyOf(o), reason, o.Kind(), o.Meta().Name)
		}
	}
	if len(project.Objects) == 0 && len(unwanted) > 0 {
		return nil, api.Errorf(api.ErrorInvalidArgument, "the specs define nothing, so -prune would delete all of project %q (%s). "+
			"If you mean that, run `bivy destroy` on the specs that defined it", project.Name, console.Count(len(unwanted), "object"))
	}
	return unwanted, nil
}

// reasonToKeep is empty for a leftover that came from the given specs.
func reasonToKeep(m *api.Metadata, project *jobspecs.Project, dev bool) string {
	unnamed := m.Project == project.FolderName
	switch {
	case unnamed && dev, slices.Contains(project.Folders, m.Folder):
		return ""
	case unnamed:
		return "specs with no project name applied it from this path, perhaps another repository's"
	case m.Folder == "":
		return "there is no record of the folder that it was applied from"
	}
	return "it was applied from another folder, " + console.ShellWord(m.Folder)
}

// listLeftovers finds what the specs do not define, in their project or applied from their path with no name.
func listLeftovers(ctx context.Context, client *api.Client, project *jobspecs.Project) (found []api.Object, err error) {
	wanted := keysOf(project.Objects)
	for _, name := range slices.Compact([]string{project.Name, project.FolderName}) {
		for _, kind := range api.Kinds() {
			objects, err := client.Objects(kind).List(ctx, api.ListOptions{Project: name})
			if err != nil {
				return nil, err
			}
			for _, o := range objects {
				if o.Meta().Project == name && !wanted[api.KeyOf(o)] {
					found = append(found, o)
				}
			}
		}
	}
	return found, nil
}

func keysOf(objects []api.Object) map[api.Key]bool {
	keys := map[api.Key]bool{}
	for _, o := range objects {
		keys[api.KeyOf(o)] = true
	}
	return keys
}
