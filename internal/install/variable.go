package install

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/nomadjob"
)

const (
	saltItem   = "salt"
	itemPrefix = "file_"
)

// readVariable returns the servers' variable, or a new one that is not yet stored.
func (c *Cluster) readVariable(ctx context.Context) (*nomad.Variable, error) {
	v, _, err := c.nomad.Variables().Peek(VariablePath, query(ctx))
	if v == nil {
		v = &nomad.Variable{Namespace: Namespace, Path: VariablePath, Items: nomad.VariableItems{saltItem: rand.Text()}}
	}
	return v, doing("reading the Nomad variable "+VariablePath, err)
}

// storeFiles leaves in the variable the given files, and those that a running server or a revert could need.
func (c *Cluster) storeFiles(ctx context.Context, v *nomad.Variable, wanted []file) error {
	versions, _, _, err := c.nomad.Jobs().Versions(JobID, false, query(ctx))
	if err != nil && !nomadjob.NotFound(err) {
		return doing("reading the job's versions", err)
	}
	// They come newest first.
	if stable := slices.IndexFunc(versions, func(j *nomad.Job) bool { return *j.Stable }); stable >= 0 {
		versions = []*nomad.Job{versions[0], versions[stable]}
	} else {
		versions = versions[:min(1, len(versions))]
	}
	items := maps.Clone(v.Items)
	maps.DeleteFunc(items, func(key, _ string) bool {
		return strings.HasPrefix(key, itemPrefix) && !slices.ContainsFunc(versions, func(j *nomad.Job) bool { return usesItem(j, key) })
	})
	for _, f := range wanted {
		items[f.item(items[saltItem])] = f.content
	}
	if maps.Equal(items, v.Items) {
		return nil
	}
	size := 0
	for key, value := range items {
		size += len(key) + len(value)
	}
	if size > variableLimit {
		return fmt.Errorf("the configuration and its files, old and new, come to %d bytes, and a Nomad variable holds 64 KiB", size)
	}
	v.Items = items
	stored, _, err := c.nomad.Variables().CheckedUpdate(v, write(ctx))
	if err == nil {
		v.ModifyIndex = stored.ModifyIndex
	}
	return doing("writing the Nomad variable "+VariablePath, err)
}

func usesItem(job *nomad.Job, key string) bool {
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			for _, t := range task.Templates {
				if t.EmbeddedTmpl != nil && strings.Contains(*t.EmbeddedTmpl, key) {
					return true
				}
			}
		}
	}
	return false
}
