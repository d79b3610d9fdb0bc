package nomadjob

// SystemNamespace is the installed servers' own, since whoever may submit a job beside theirs can read their tokens.
const SystemNamespace = "bivy-system"

// The names in the jobs that package jobspecs makes, by which the rest of Bivy finds them again.
const (
	// Prefix starts the ID of every Nomad job that Bivy makes.
	Prefix = "bivy-"
	// WorkerTask names a runtime job's only group and task.
	WorkerTask = "worker"
	// WorkerPort labels the one port that a worker listens on.
	WorkerPort = "worker"
	// BuildTask names a build job's only group and task.
	BuildTask = "build"
	// BuildCommand is the bivy command that a build job runs.
	BuildCommand = "build-task"
	// BuildPayloadFile is where a build finds its dispatch's payload, in the task's folder.
	BuildPayloadFile = "build.json"
	// BuildKeyVariable holds the cluster's public key. It is in the job, since whoever dispatches writes the payload.
	BuildKeyVariable = "BIVY_PUBLIC_KEY"
)

// The keys of a job's meta. Dispatched jobs inherit them.
const (
	// MetaEnvironment holds the environment's name.
	MetaEnvironment = "bivy_environment"
	// MetaDigest changes exactly when allocations must be replaced.
	MetaDigest = "bivy_digest"
	// MetaTLS is "true" if the workers take control requests by TLS, as all do but those of older releases.
	MetaTLS = "bivy_tls"
	// MetaWorkerURL is where Nomad downloads the binary, if it does.
	MetaWorkerURL = "bivy_worker_url"
)

// RuntimeJobID is the ID of an environment's parameterized runtime job.
func RuntimeJobID(environment string) string { return Prefix + "run-" + environment }

// BuildJobID is the ID of an environment's parameterized build job.
func BuildJobID(environment string) string { return Prefix + "build-" + environment }

// DevClusterVariable marks the processes of one `bivy dev`. Tasks pass it on, so that a stop finds what has left them.
const DevClusterVariable = "BIVY_DEV_CLUSTER"
