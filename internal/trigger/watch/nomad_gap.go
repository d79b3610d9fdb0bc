package watch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/bivyfn/bivy/internal/nomadjob"
)

const serviceTopic = "Service"

// nomadStub is what Nomad's lists have in common.
type nomadStub struct {
	ID, JobID, ServiceName   string
	CreateIndex, ModifyIndex uint64
	// Services is set in the list of a namespace's services, in place of the rest.
	Services []nomadStub
}

// bridgeGap makes up for events that nobody holds any more, by sending each object whose last change was among them.
func (w *watcher) bridgeGap(ctx context.Context, after, upTo uint64) error {
	stubs, err := w.listStubs(ctx)
	if err != nil {
		return err
	}
	inGap := func(s nomadStub) bool { return after < s.ModifyIndex && s.ModifyIndex <= upTo }
	stubs = slices.DeleteFunc(stubs, func(s nomadStub) bool { return !inGap(s) || strings.HasPrefix(cmp.Or(s.JobID, s.ID), nomadjob.Prefix) })
	slices.SortStableFunc(stubs, func(a, b nomadStub) int { return cmp.Compare(a.ModifyIndex, b.ModifyIndex) })
	w.Report(fmt.Errorf("gap: the events between Nomad's indexes %d and %d are not held any more; sending the present state of %d objects that changed then", after, upTo+1, len(stubs)))
	for _, stub := range stubs {
		object, err := w.readObject(ctx, stub)
		if err != nil {
			return err
		}
		// One that has changed again since has that event still to come.
		if object["ModifyIndex"] != json.Number(strconv.FormatUint(stub.ModifyIndex, 10)) {
			continue
		}
		delete(object, "Job") // an allocation's event leaves it out
		e, ok := streamEvent{Topic: w.spec.Topic, Key: stub.ID, Index: stub.ModifyIndex, Payload: map[string]any{w.spec.Topic: object, "Deleted": object["Stop"]}}.convert()
		if !ok {
			continue
		}
		if e.change == modified && stub.CreateIndex > after {
			e.change = added
		}
		if err := w.sendAll(ctx, []nomadEvent{e}); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) listStubs(ctx context.Context) (stubs []nomadStub, err error) {
	if err := w.readNomad(ctx, "/v1/"+strings.ToLower(w.spec.Topic)+"s", &stubs); err != nil || w.spec.Topic != serviceTopic {
		return stubs, err
	}
	var registrations []nomadStub
	for _, namespace := range stubs {
		for _, service := range namespace.Services {
			var more []nomadStub
			if err := w.readNomad(ctx, "/v1/service/"+url.PathEscape(service.ServiceName), &more); err != nil {
				return nil, err
			}
			registrations = append(registrations, more...)
		}
	}
	return registrations, nil
}

// readObject returns nil for one that is gone.
func (w *watcher) readObject(ctx context.Context, stub nomadStub) (object map[string]any, err error) {
	if w.spec.Topic != serviceTopic {
		err = w.readNomad(ctx, "/v1/"+strings.ToLower(w.spec.Topic)+"/"+url.PathEscape(stub.ID), &object)
		return object, err
	}
	var registrations []map[string]any
	err = w.readNomad(ctx, "/v1/service/"+url.PathEscape(stub.ServiceName), &registrations)
	if i := slices.IndexFunc(registrations, func(r map[string]any) bool { return r["ID"] == stub.ID }); i >= 0 {
		object = registrations[i]
	}
	return object, err
}

// readNomad keeps large numbers exact, and leaves value alone if there is no such path.
func (w *watcher) readNomad(ctx context.Context, path string, value any) error {
	ctx, done := context.WithTimeout(ctx, nomadTimeout)
	defer done()
	var raw json.RawMessage
	_, err := w.source.nomad.Raw().Query(path, &raw, (&nomad.QueryOptions{Namespace: w.Trigger.Meta().Namespace}).WithContext(ctx))
	if nomadjob.NotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("asking Nomad what changed in a gap: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(value)
}
