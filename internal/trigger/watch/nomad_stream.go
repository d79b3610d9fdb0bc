package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/nomadjob"
)

const (
	nodeTopic = "Node"
	// streamSilence is three of Nomad's heartbeats.
	streamSilence = 90 * time.Second
	nomadTimeout  = 30 * time.Second
)

// nomadEvent is an event that a watch in its namespace may see.
type nomadEvent struct {
	event
	namespace string
}

// streamEvent is an event as Nomad writes it.
type streamEvent struct {
	Topic, Type, Key string
	Index            uint64
	Payload          map[string]any
}

func feedTopics(withNodes bool) []string {
	return slices.DeleteFunc(api.WatchTopics(), func(topic string) bool { return topic == nodeTopic && !withNodes })
}

// latestNomadIndex is that of the last write to any of the topics. A list has its table's index, even if it is empty.
func latestNomadIndex(ctx context.Context, client *nomad.Client, topics []string) (latest uint64, err error) {
	ctx, done := context.WithTimeout(ctx, nomadTimeout)
	defer done()
	for _, topic := range topics {
		q := &nomad.QueryOptions{Namespace: nomad.AllNamespacesNamespace, PerPage: 1}
		meta, err := client.Raw().Query("/v1/"+strings.ToLower(topic)+"s", new(json.RawMessage), q.WithContext(ctx))
		if err != nil {
			return 0, fmt.Errorf("asking Nomad for its index: %w", err)
		}
		latest = max(latest, meta.LastIndex)
	}
	return latest, nil
}

// openStream starts at the oldest event that Nomad holds, which shows whether there is a gap.
// The client's EventStream hides heartbeats and rounds large numbers.
func openStream(ctx context.Context, client *nomad.Client, topics []string) (io.ReadCloser, error) {
	q := &nomad.QueryOptions{Namespace: nomad.AllNamespacesNamespace}
	return client.Raw().Response("/v1/event/stream?"+url.Values{"topic": topics}.Encode(), q.WithContext(ctx))
}

// readStream fills the feed until the stream fails. It calls heard at each sign of life.
func (f *nomadFeed) readStream(stream io.Reader, heard func()) error {
	decoder := json.NewDecoder(stream)
	decoder.UseNumber()
	for {
		var frame struct {
			Index  uint64
			Events []streamEvent
		}
		if err := decoder.Decode(&frame); err != nil {
			return err
		}
		heard()
		var events []nomadEvent
		for _, raw := range frame.Events {
			if e, ok := raw.convert(); ok {
				events = append(events, e)
			}
		}
		if frame.Index != 0 {
			f.add(frame.Index, events)
		}
	}
}

// convert reports false for an event about one of Bivy's own jobs.
func (e streamEvent) convert() (nomadEvent, bool) {
	object, ok := e.Payload[e.Topic].(map[string]any)
	job, _ := object["JobID"].(string)
	if e.Topic == "Job" {
		job, _ = object["ID"].(string)
	}
	if !ok || strings.HasPrefix(job, nomadjob.Prefix) {
		return nomadEvent{}, false
	}
	change := modified
	// Type names the write, which may touch objects of other topics too.
	if e.Payload["Deleted"] == true || strings.HasPrefix(e.Type, e.Topic) && strings.Contains(e.Type, "Deregist") {
		change = removed
	} else if object["CreateIndex"] == json.Number(strconv.FormatUint(e.Index, 10)) {
		change = added
	}
	removeSecrets(object)
	namespace, _ := object["Namespace"].(string)
	return nomadEvent{event{change: change, objectType: e.Topic, name: e.Key, index: e.Index, body: jsonObject(object).encode()}, namespace}, true
}

func removeSecrets(object map[string]any) {
	for _, field := range []string{"SecretID", "SignedIdentities", "SigningKeyID", "LeaderACL", "VaultToken", "ConsulToken", "NomadTokenID"} {
		delete(object, field)
	}
	if job, ok := object["Job"].(map[string]any); ok {
		removeSecrets(job)
	}
}
