package builder

import (
	"time"

	"github.com/bivyfn/bivy/api"
)

// The manager's paths, for tasks.
const (
	orderPath    = "/order"
	sourcePath   = "/source"
	progressPath = "/progress"
	artifactPath = "/artifact/"
)

// ticket is a dispatch's payload. It holds no secret.
type ticket struct {
	URL string `json:"url"`
	// Signature shows that URL is a manager's.
	Signature string `json:"signature"`
	Attempt   string `json:"attempt"`
	// token is the task's own. It is good for one attempt at one build, and ends with it.
	token string
}

// order tells a task what to build. It does not pass through Nomad, which would show and interpolate it.
type order struct {
	Source api.Checksum `json:"source"`
	// Command is empty for the language's default build.
	Command  string            `json:"command"`
	Language string            `json:"language"`
	Timeout  time.Duration     `json:"timeout"`
	Cache    string            `json:"cache"`
	Env      map[string]string `json:"env"`
}

// progress is a task's report. A Failure ends the build.
type progress struct {
	Log     excerpt `json:"log"`
	Failure string  `json:"failure,omitempty"`
}

func overdue(timeout time.Duration) string {
	return "the build did not finish within " + timeout.String() + ", the environment's builder.timeout"
}
