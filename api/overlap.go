package api

import (
	"context"
	"fmt"
	"net/http"
)

// MaxOverlaps is the most that one reply lists.
const MaxOverlaps = 1000

// Overlap is a route that matches some of the same calls as a route of another
// namespace, or a queue that uses a topic which another namespace's queue uses.
type Overlap struct {
	Object Key `json:"object"`
	// Namespace is that of the other route or queue. Name is empty if the caller may not read it.
	Namespace string `json:"namespace"`
	Name      string `json:"name,omitempty"`
	// Takes says that, of two routes, Object gets the calls that both match.
	Takes bool `json:"takes,omitempty"`
	// Topic is the one that two queues share.
	Topic string `json:"topic,omitempty"`
}

// String is a sentence about Object, without its subject.
func (o Overlap) String() string {
	other := "a " + string(o.Object.Kind)
	if o.Name != "" {
		other = fmt.Sprintf("%s %q", o.Object.Kind, o.Name)
	}
	other += fmt.Sprintf(" in the namespace %q", o.Namespace)
	switch {
	case o.Namespace == AllNamespaces:
		return "may take from any namespace"
	case o.Topic != "":
		return fmt.Sprintf("shares the topic %q with %s", o.Topic, other)
	case o.Takes:
		return "takes calls from " + other
	}
	return "loses calls to " + other
}

// Overlaps is the answer to Client.Overlaps.
type Overlaps struct {
	Items []Overlap `json:"items"`
	// More is set if there are more than MaxOverlaps.
	More bool `json:"more,omitempty"`
}

// Overlaps lists what the routes and queues of any number of changes would share with other
// namespaces. It writes nothing. An update may leave an object as it is, and needs no resource version.
func (c *Client) Overlaps(ctx context.Context, changes ...Change) (*Overlaps, error) {
	return fetch[Overlaps](ctx, c, http.MethodPost, "/v1/overlaps", nil, Batch{changes})
}
