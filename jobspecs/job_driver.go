package jobspecs

import (
	"path"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
)

// containerVolume is where a container gets the volume that holds the worker.
const containerVolume = "/opt/bivy"

// restrict takes away what the drivers grant by default, or could be configured to.
func restrict(task *nomad.Task) {
	switch task.Driver {
	case "exec":
		task.Config["cap_drop"] = []string{"all"}
		// All exec tasks are one user, so these namespaces are all that parts them.
		task.Config["pid_mode"], task.Config["ipc_mode"] = "private", "private"
	case "docker":
		task.Config["cap_drop"] = []string{"all"}
		task.Config["security_opt"] = []string{"no-new-privileges"}
	}
}

// mountWorkerByVolume replaces a container's bind mount of the worker, which Nomad refuses by
// default, if one of the operator's volumes holds the worker. It returns the volumes that the task then needs.
func mountWorkerByVolume(task *nomad.Task, p Platform) []api.Volume {
	if task.Config["mount"] == nil {
		return nil
	}
	var holder api.Volume
	var below string
	for _, v := range p.ExecVolumes {
		// Of nested volumes, the innermost holds it.
		if rest, ok := strings.CutPrefix(path.Clean(p.WorkerPath), path.Clean(v.Destination)+"/"); ok && (below == "" || len(rest) < len(below)) {
			holder, below = v, rest
		}
	}
	if below == "" {
		return nil
	}
	delete(task.Config, "mount")
	task.Config["entrypoint"] = []string{path.Join(containerVolume, below)}
	holder.Destination = containerVolume
	return []api.Volume{holder}
}
