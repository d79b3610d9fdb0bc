package api

import "time"

// Status describes the platform, within the namespace that was asked for.
type Status struct {
	Version string `json:"version"`
	// Routers holds the public address of each router.
	Routers []string     `json:"routers"`
	Objects map[Kind]int `json:"objects"`
	Pools   []Pool       `json:"pools"`
	// Namespaces lists those that hold an object, among those asked for.
	Namespaces []string `json:"namespaces,omitempty"`
	// NomadUI is the URL at which browsers reach Nomad, without the path /ui.
	NomadUI string `json:"nomad_ui,omitempty"`
	// Problems says what could not be found out, such as the pools while no scheduler leads.
	Problems []string `json:"problems,omitempty"`
}

// Pool describes an environment's allocations.
type Pool struct {
	Namespace   string `json:"namespace"`
	Environment string `json:"environment"`
	// Size is how many allocations should be Ready.
	Size int `json:"size"`
	// Ready counts started allocations that have room for a function.
	Ready       int `json:"ready"`
	Starting    int `json:"starting"`
	Allocations int `json:"allocations"`
	Instances   int `json:"instances"`
	// Problem says why allocations do not start, such as Nomad's placement failure.
	Problem string `json:"problem,omitempty"`
}

// FunctionReport is a function with what runs it and what calls it.
type FunctionReport struct {
	Function *Function `json:"function"`
	Triggers []Key     `json:"triggers"`
	// Build and BuildError are those of the function's package.
	Build      BuildState `json:"build"`
	BuildError string     `json:"build_error,omitempty"`
	FunctionActivity
	Traffic Traffic `json:"traffic"`
	// LastFailedCall may be older than Traffic reaches.
	LastFailedCall *FailedCall `json:"last_failed_call,omitempty"`
}

// FunctionActivity is a function's running state.
type FunctionActivity struct {
	Instances []Instance `json:"instances"`
	// LastError is the latest failure to place, load or keep an instance.
	LastError *Failure `json:"last_error,omitempty"`
}

// Instance is a function version that is loaded in an allocation.
type Instance struct {
	ID           string `json:"id"`
	Version      int    `json:"version"`
	AllocationID string `json:"allocation_id"`
	Address      string `json:"address"`
	// State is loading, ready or draining.
	State     string    `json:"state"`
	StartedAt time.Time `json:"started_at"`
}

// Failure is something that went wrong, and when.
type Failure struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}
