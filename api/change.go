package api

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// MaxBatch is the most changes that one atomic write may hold. Changes that
// are very large or have many references may reach Consul's limits sooner,
// which is reported as ErrorSizeLimitExceeded.
const MaxBatch = 16

// Action is what a Change does.
type Action string

// The actions.
const (
	ActionCreate Action = "create"
	ActionUpdate Action = "update"
	ActionDelete Action = "delete"
)

// Change is one write of a batch. An update carries the object's current
// resource version. A delete needs only the name and namespace, and is
// conditional if it carries a resource version.
type Change struct {
	Action Action
	Object Object
}

type changeJSON[T any] struct {
	Action Action `json:"action"`
	Kind   Kind   `json:"kind"`
	Object T      `json:"object"`
}

// MarshalJSON implements json.Marshaler.
func (c Change) MarshalJSON() ([]byte, error) {
	return json.Marshal(changeJSON[Object]{c.Action, c.Object.Kind(), c.Object})
}

// UnmarshalJSON refuses unknown fields, so that a mistyped setting is not lost.
func (c *Change) UnmarshalJSON(data []byte) error {
	var raw changeJSON[json.RawMessage]
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	c.Action, c.Object = raw.Action, raw.Kind.New()
	if c.Object == nil {
		return fmt.Errorf("unknown kind %.40q", raw.Kind)
	}
	decoder := json.NewDecoder(bytes.NewReader(raw.Object))
	decoder.DisallowUnknownFields()
	return decoder.Decode(c.Object)
}
