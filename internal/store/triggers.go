package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	consul "github.com/hashicorp/consul/api"

	"github.com/bivyfn/bivy/api"
)

// What triggers record changes far more often than objects do, so it stays out
// of the journal. It is kept by UID, so a new trigger of an old name starts afresh.
const (
	triggersPrefix = "bivy/triggers/"
	statusName     = "/status" + valueSuffix
	cursorName     = "/cursor" + valueSuffix
)

// TriggerRecord is a trigger's status, and the spec that it is about.
type TriggerRecord struct {
	ResourceVersion uint64            `json:"resource_version"`
	Status          api.TriggerStatus `json:"status"`
}

// TriggerRecords returns, by UID, the records of those triggers that have one.
func (s *Store) TriggerRecords(ctx context.Context, uids ...string) (map[string]TriggerRecord, error) {
	paths := make([]string, len(uids))
	for i, uid := range uids {
		paths[i] = triggersPrefix + uid + statusName
	}
	pairs, err := s.readMany(ctx, paths)
	records := make(map[string]TriggerRecord, len(pairs))
	for _, pair := range pairs {
		var record TriggerRecord
		if err := decode(pair.Key, pair.Value, &record); err != nil {
			return nil, err
		}
		records[triggerUID(pair.Key)] = record
	}
	return records, err
}

// PutTriggerRecord replaces a trigger's record.
func (s *Store) PutTriggerRecord(ctx context.Context, uid string, record TriggerRecord) error {
	if _, err := s.consul.KV().Put(&consul.KVPair{Key: triggersPrefix + uid + statusName, Value: encode(record)}, writeOptions(ctx)); err != nil {
		return unavailable(ctx, err)
	}
	return nil
}

// CursorOf reads how far a trigger has come into value. The index is 0 if it has saved nothing.
//
// It reads the trigger at the same instant, and fails if that is gone or unreadable. A mirror keeps the
// old spec of one that a later release has rewritten, and that spec must not move the cursor back.
func (s *Store) CursorOf(ctx context.Context, trigger api.Object, value any) (index uint64, err error) {
	key := api.KeyOf(trigger)
	pairs, err := s.readMany(ctx, []string{objectPath(key), triggersPrefix + trigger.Meta().UID + cursorName})
	if err != nil {
		return 0, err
	}
	if len(pairs) == 0 || pairs[0].Key != objectPath(key) {
		return 0, notFound(key)
	}
	if err := decode(pairs[0].Key, pairs[0].Value, key.Kind.New()); err != nil || len(pairs) == 1 {
		return 0, err
	}
	return pairs[1].ModifyIndex, decode(pairs[1].Key, pairs[1].Value, value)
}

// Cursor is CursorOf for a trigger that has been deleted.
func (s *Store) Cursor(ctx context.Context, uid string, value any) (index uint64, err error) {
	pair, _, err := s.consul.KV().Get(triggersPrefix+uid+cursorName, readOptions(ctx))
	if err != nil {
		return 0, unavailable(ctx, err)
	}
	if pair == nil {
		return 0, nil
	}
	return pair.ModifyIndex, decode(pair.Key, pair.Value, value)
}

// MoveCursor saves a cursor, and returns its new index. If it has moved since
// index, as when another server leads, the error is api.ErrorConflict.
func (s *Store) MoveCursor(ctx context.Context, uid string, index uint64, value any) (uint64, error) {
	op := &consul.KVTxnOp{Verb: consul.KVCAS, Key: triggersPrefix + uid + cursorName, Value: encode(value), Index: index}
	ok, reply, _, err := s.consul.KV().Txn(consul.KVTxnOps{op}, readOptions(ctx))
	switch {
	case err != nil:
		return 0, unavailable(ctx, err)
	case !ok:
		return 0, api.Errorf(api.ErrorConflict, "the trigger's position was not saved: %s", api.AsError(refused(reply)).Message)
	}
	return reply.Results[0].ModifyIndex, nil
}

// RecordedTriggers lists the UIDs for which anything is kept.
func (s *Store) RecordedTriggers(ctx context.Context) ([]string, error) {
	keys, _, err := s.consul.KV().Keys(triggersPrefix, "/", readOptions(ctx))
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	for i, key := range keys {
		keys[i] = triggerUID(key)
	}
	return slices.DeleteFunc(keys, func(uid string) bool { return uid == "" }), nil
}

// StoredUIDs returns the UID of every object, even one of a kind or format that this release does not know.
func (s *Store) StoredUIDs(ctx context.Context) (map[string]bool, error) {
	pairs, _, err := s.consul.KV().List(objectsPrefix, readOptions(ctx))
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	uids := make(map[string]bool, len(pairs))
	for _, pair := range pairs {
		var stored envelope[struct{ Metadata struct{ UID string } }]
		if json.Unmarshal(pair.Value, &stored) != nil || stored.Value.Metadata.UID == "" {
			return nil, fmt.Errorf("the Consul key %s has no UID that this Bivy can read", pair.Key)
		}
		uids[stored.Value.Metadata.UID] = true
	}
	return uids, nil
}

// ForgetTrigger removes all that is kept for a deleted trigger.
func (s *Store) ForgetTrigger(ctx context.Context, uid string) error {
	if _, err := s.consul.KV().DeleteTree(triggersPrefix+uid+"/", writeOptions(ctx)); err != nil {
		return unavailable(ctx, err)
	}
	return nil
}

func triggerUID(path string) string {
	uid, _, _ := strings.Cut(strings.TrimPrefix(path, triggersPrefix), "/")
	return uid
}
