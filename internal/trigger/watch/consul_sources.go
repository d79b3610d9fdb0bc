package watch

import (
	"encoding/json"
	"hash/fnv"
	"net/url"
	"strings"
	"unicode/utf8"

	consul "github.com/hashicorp/consul/api"
)

const (
	keyObject      = "KeyValue"
	instanceObject = "ServiceHealth"
	ownKeys        = "bivy/"
)

// jsonObject is a body for a function. Fields are picked one by one, since
// Consul's own answers hold session IDs and the headers of health checks.
type jsonObject map[string]any

func (o jsonObject) encode() []byte {
	data, _ := json.Marshal(o) // it holds only strings, numbers, lists and maps
	return data
}

func fingerprint(data []byte) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(data) // a hash never fails
	return hash.Sum64()
}

func (w *watcher) listKeys(q *consul.QueryOptions) (consulListing, error) {
	pairs, meta, err := w.source.consul.KV().List(w.spec.Prefix, q)
	if err != nil {
		return consulListing{}, err
	}
	l := consulListing{index: meta.LastIndex, entries: map[string]consulEntry{}, gone: func(key string) event {
		return event{objectType: keyObject, body: jsonObject{"Key": key}.encode()}
	}}
	for _, p := range pairs {
		if strings.HasPrefix(p.Key, ownKeys) || !strings.HasPrefix(p.Key, w.spec.Prefix) {
			continue
		}
		text := ""
		if utf8.Valid(p.Value) {
			text = string(p.Value)
		}
		body := jsonObject{
			"Key": p.Key, "Value": append([]byte{}, p.Value...), "Text": text, "Flags": p.Flags,
			"CreateIndex": p.CreateIndex, "ModifyIndex": p.ModifyIndex, "LockIndex": p.LockIndex,
		}.encode()
		l.entries[p.Key] = consulEntry{event{objectType: keyObject, name: p.Key, index: p.ModifyIndex, body: body}, fingerprint(body)}
	}
	return l, nil
}

func (w *watcher) listInstances(q *consul.QueryOptions) (consulListing, error) {
	instances, meta, err := w.source.consul.Health().Service(w.spec.Service, "", false, q)
	if err != nil {
		return consulListing{}, err
	}
	l := consulListing{index: meta.LastIndex, entries: map[string]consulEntry{}, gone: func(name string) event {
		node, id, _ := strings.Cut(name, "/")
		node, _ = url.PathUnescape(node) // escaped below
		body := jsonObject{"Node": jsonObject{"Node": node}, "Service": jsonObject{"ID": id, "Service": w.spec.Service}}
		return event{objectType: instanceObject, body: body.encode()}
	}}
	for _, i := range instances {
		name := url.PathEscape(i.Node.Node) + "/" + i.Service.ID
		e := event{objectType: instanceObject, name: name, index: l.index, body: describeInstance(i)}
		// A check's output changes with each run, which is no change in health.
		for _, check := range i.Checks {
			check.Output = ""
		}
		l.entries[name] = consulEntry{e, fingerprint(describeInstance(i))}
	}
	return l, nil
}

func describeInstance(i *consul.ServiceEntry) []byte {
	checks := make([]jsonObject, len(i.Checks))
	for n, c := range i.Checks {
		checks[n] = jsonObject{"CheckID": c.CheckID, "Name": c.Name, "Status": c.Status, "Output": c.Output}
	}
	n, s := i.Node, i.Service
	return jsonObject{
		"Status":  i.Checks.AggregatedStatus(),
		"Node":    jsonObject{"Node": n.Node, "Address": n.Address, "Datacenter": n.Datacenter, "Meta": n.Meta},
		"Service": jsonObject{"ID": s.ID, "Service": s.Service, "Tags": s.Tags, "Address": s.Address, "Port": s.Port, "Meta": s.Meta},
		"Checks":  checks,
	}.encode()
}
