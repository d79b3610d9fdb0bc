package jobspecs

import nomad "github.com/hashicorp/nomad/api"

const (
	// metaWorkerURL comes with each dispatch. In the job itself, a change of
	// address would change the digest, and so replace every allocation.
	metaWorkerURL = "bivy_worker_url"
	// artifactDisk is the MiB reserved for the downloaded binary.
	artifactDisk = 100
)

// WorkerArtifact is a tar file that holds the binary, under the name "bivy".
type WorkerArtifact struct {
	// URL need only work for as long as jobs are dispatched with it.
	URL string
	// SHA256 is the tar file's, in hex.
	SHA256 string
}

// DispatchMeta is what each dispatch of a runtime or build job must be given.
func (p Platform) DispatchMeta() map[string]string {
	if p.WorkerArtifact == nil {
		return nil
	}
	return map[string]string{metaWorkerURL: p.WorkerArtifact.URL}
}

// fetchWorker has Nomad download the binary, and the task run that copy.
func fetchWorker(task *nomad.Task, a *WorkerArtifact) {
	if a == nil {
		return
	}
	task.Artifacts = []*nomad.TaskArtifact{{
		GetterSource:  new("${NOMAD_META_" + metaWorkerURL + "}"),
		GetterOptions: map[string]string{"checksum": "sha256:" + a.SHA256, "archive": "tar"},
		RelativeDest:  new("local/bin"),
	}}
	const binary = "${NOMAD_TASK_DIR}/bin/bivy"
	if task.Driver != "docker" {
		task.Config["command"] = binary
		return
	}
	task.Config["entrypoint"] = []string{binary}
	delete(task.Config, "mount")
}

// expectWorkerURL prepares the job of a task that fetchWorker has changed.
func expectWorkerURL(job *nomad.Job) *nomad.Job {
	if group := job.TaskGroups[0]; len(group.Tasks[0].Artifacts) > 0 {
		job.ParameterizedJob.MetaRequired = []string{metaWorkerURL}
		*group.EphemeralDisk.SizeMB += artifactDisk
	}
	return job
}
